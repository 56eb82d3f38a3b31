"""Probes and metrics."""

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from app.errors import UnavailableError
from app.web.context import Current

router = APIRouter(tags=["Operations"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(context: Current) -> dict[str, str]:
    """The kernels are compiled and the catalogue has been read."""
    if not context.service.ready():
        raise UnavailableError("The catalogue has not been reached yet.")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(context: Current) -> PlainTextResponse:
    """Prometheus metrics, summed over the workers."""
    try:
        jobs = context.service.jobs.counts()
    except UnavailableError:
        jobs = None
    text = context.metrics.render(jobs, context.service.versions.rollouts())
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
