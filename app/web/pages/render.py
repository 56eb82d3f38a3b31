"""Templates and plots as responses."""

import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Any

import jinja2
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from app.usecases import formatting
from app.web.pages import fields

# Nothing inline, and nothing from another origin.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SVG_HEADERS = HEADERS | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"
}
_one_plot_at_a_time = CapacityLimiter(1)  # Matplotlib is not thread-safe


def moment(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{max(seconds, 0):.1f} s"


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    function.__name__: function
    for function in (formatting.number, formatting.percent, formatting.between, moment, duration)
}
templates.globals |= {"nonce": secrets.token_hex, "fields": fields}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    html = templates.get_template(template).render(root=request.scope["root_path"], **values)
    return HTMLResponse(html, status, HEADERS)


async def svg(draw: Callable[[], bytes]) -> Response:
    """`draw` imports `plots` itself, since Matplotlib would slow every worker's start."""
    content = await to_thread.run_sync(draw, limiter=_one_plot_at_a_time)
    return Response(content, headers=_SVG_HEADERS, media_type="image/svg+xml")


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(request.scope["root_path"] + path, 303)
