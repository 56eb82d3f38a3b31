"""Probes and metrics."""

from contextlib import suppress

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from app.errors import UnavailableError
from app.web.context import Current

router = APIRouter(tags=["Operations"])

_CATALOGUE_SECONDS = 2  # after which a scrape reports it as down
_scrapes = CapacityLimiter(4)  # threads of their own: in an outage, all others may be waiting


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(context: Current) -> dict[str, str]:
    """The kernels are compiled and the catalogue has been read."""
    context.service.check_ready()
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(context: Current) -> PlainTextResponse:
    """Prometheus metrics, summed over the workers."""
    jobs, service = None, context.service
    with suppress(UnavailableError), move_on_after(_CATALOGUE_SECONDS):
        jobs = await to_thread.run_sync(service.jobs.counts, abandon_on_cancel=True)

    def render() -> bytes:
        return context.metrics.render(jobs, service.versions.rollouts())

    text = await to_thread.run_sync(render, limiter=_scrapes)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
