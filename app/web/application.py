"""Puts the routes and the layers around them together."""

import gc
import multiprocessing
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi_offline import FastAPIOffline
from starlette.types import Receive, Scope, Send

from app import kernels
from app.service import Service
from app.settings import Settings
from app.telemetry.counters import Counters, family_folder
from app.telemetry.metrics import Metrics
from app.web import openapi, pages, problems
from app.web.access import Access
from app.web.budget import Budget
from app.web.context import Context
from app.web.fast_path import FastPath
from app.web.inference import infer, metadata
from app.web.limits import Limits
from app.web.observe import Observe
from app.web.rest import analysis, evaluation, health, jobs, models, scoring

_DIRECT = [scoring.router, infer.router]
_ROUTERS = [
    jobs.router,
    *_DIRECT,
    analysis.router,
    evaluation.router,
    models.router,
    metadata.router,
    health.router,
    pages.router,
]


def create_app(settings: Settings) -> FastAPI:
    """A request passes Observe, Access and Limits, then reaches its route."""
    is_one_of_several = multiprocessing.parent_process() is not None
    metrics = Metrics(Counters(family_folder() if is_one_of_several else None))
    budget = Budget(settings)
    traced = any(name.startswith("OTEL_") for name in os.environ)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Context]]:
        kernels.warm_up()
        # In a thread, so that requests cut short by a shutdown can still send their answers.
        async with contextmanager_in_threadpool(Service(settings)) as service:
            gc.freeze()  # or each full collection walks all that is imported, while requests wait
            yield {"context": Context(settings, service, metrics, budget)}

    api = FastAPIOffline(
        title="gmm-service",
        summary="Fit Gaussian mixtures and serve calibrated anomaly scores.",
        version=version("gmm-service"),
        lifespan=lifespan,
        exception_handlers=dict.fromkeys([*problems.EXPECTED, Exception], pages.answer),
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": traced, "tracing": traced, "metrics": traced, "logs": traced},
        redoc_url=None,
        static_url="/docs/assets",
    )
    for router in _ROUTERS:
        api.include_router(router)
    openapi.complete(api)

    # Our layers go around FastAPI's own, which a score skips, and inside its tracing.
    stack = api.build_middleware_stack()
    routes = FastPath(stack, [route for router in _DIRECT for route in router.routes], traced)
    http = Observe(Access(Limits(routes, settings, budget), settings), metrics)

    def enter(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return stack(scope, receive, send)
        # For all layers: the headers by name, and the path without a proxy's prefix.
        scope["header_map"] = _by_name(scope["headers"])
        scope["route_path"] = scope["path"].removeprefix(scope["root_path"])
        return http(scope, receive, send)

    api.middleware_stack = enter
    return api


def _by_name(lines: list[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """A header on several lines is one list, as RFC 9110 has it."""
    headers = dict(lines)
    if len(headers) < len(lines):
        for name in (b"accept", b"content-encoding"):
            if name in headers:
                headers[name] = b",".join(value for key, value in lines if key == name)
    return headers
