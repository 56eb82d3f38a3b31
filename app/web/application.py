"""Puts the routes and the layers around them together."""

import gc
import multiprocessing
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

import gmm
from app.counters import Counters, family_folder
from app.metrics import Metrics
from app.service import Service
from app.settings import Settings
from app.web import openapi, pages, problems
from app.web.access import Access
from app.web.context import Context
from app.web.inference import infer, metadata
from app.web.limits import Limits
from app.web.observe import Observe
from app.web.rest import analysis, health, jobs, models, scoring
from app.web.shortcut import Shortcut

_DIRECT = [scoring.router, infer.router]
_ROUTERS = [
    jobs.router,
    *_DIRECT,
    analysis.router,
    models.router,
    metadata.router,
    health.router,
    pages.router,
]


class Application:
    """A request passes Observe, Access and Limits, then reaches its route."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        is_one_of_several = multiprocessing.parent_process() is not None
        self.metrics = Metrics(Counters(family_folder() if is_one_of_several else None))
        self.api = self._api()
        routes: ASGIApp = self.api
        if not _is_traced():  # spans are made by FastAPI, so traced requests must pass through it
            routes = Shortcut(routes, [route for router in _DIRECT for route in router.routes])
        self.http = Observe(Access(Limits(routes, settings), settings), self.metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        # For all layers: the headers by name, and the path without a proxy's prefix.
        scope["header_map"] = dict(scope["headers"])
        scope["route_path"] = scope["path"].removeprefix(scope["root_path"])
        return await self.http(scope, receive, send)

    def _api(self) -> FastAPI:
        api = FastAPIOffline(
            title="gmm-service",
            summary="Fit Gaussian mixtures and serve calibrated anomaly scores.",
            version=version("gmm-service"),
            lifespan=self._lifespan,
            exception_handlers=dict.fromkeys([*problems.EXPECTED, Exception], problems.answer),
            generate_unique_id_function=lambda route: route.name,
            telemetry={"auto_configure": True},
            redoc_url=None,
            static_url="/docs/assets",
        )
        for router in _ROUTERS:
            api.include_router(router)
        openapi.complete(api)
        return api

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[dict[str, Context]]:
        gmm.warm_up()
        # In a thread, so that requests cut short by a shutdown can still send their answers.
        async with contextmanager_in_threadpool(Service(self.settings)) as service:
            gc.freeze()  # or each full collection walks all that is imported, while requests wait
            yield {"context": Context(self.settings, service, self.metrics)}


def _is_traced() -> bool:
    return any(name.startswith("OTEL_") for name in os.environ)
