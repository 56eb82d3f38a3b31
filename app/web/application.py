"""Puts the routes and the middleware together."""

import gc
import multiprocessing
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi_offline import FastAPIOffline

from app import kernels
from app.service import Service
from app.settings import Settings
from app.telemetry.counters import Counters, shared_folder
from app.telemetry.metrics import Metrics
from app.web import openapi, pages, problems
from app.web.budget import Budget
from app.web.context import Context
from app.web.fast_path import FastPath
from app.web.gateway import Gateway
from app.web.inference import infer, metadata
from app.web.rest import analysis, health, jobs, models, scoring

_DIRECT = [scoring.router, infer.router]
_ROUTERS = [
    jobs.router,
    *_DIRECT,
    analysis.router,
    models.router,
    models.deleting,
    metadata.router,
    health.router,
    pages.router,
]


def create_app(settings: Settings) -> FastAPI:
    """A request passes the gateway, then reaches its route directly or through FastAPI."""
    is_one_of_several = multiprocessing.parent_process() is not None
    metrics = Metrics(Counters(shared_folder() if is_one_of_several else None))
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

    # Ours go around FastAPI's middleware, which a score skips, and inside its tracing.
    direct = [route for router in _DIRECT for route in router.routes]
    routes = FastPath(api.build_middleware_stack(), direct, traced)
    api.middleware_stack = Gateway(routes, settings, budget, metrics)
    return api
