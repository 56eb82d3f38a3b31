"""Plots as responses."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread
from starlette.responses import Response

from app.web.pages.render import HEADERS

# Matplotlib's settings are global, so one plot is drawn at a time.
_one_at_a_time = CapacityLimiter(1)
_HEADERS = HEADERS | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"
}


async def svg(draw: Callable[[], bytes]) -> Response:
    """`draw` imports `plots` itself, since Matplotlib would slow every worker's start."""
    content = await to_thread.run_sync(draw, limiter=_one_at_a_time)
    return Response(content, headers=_HEADERS, media_type="image/svg+xml")
