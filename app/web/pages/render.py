"""Templates as responses, errors among them."""

import math
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any

import jinja2
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from app.web import problems

# No script at all, and nothing from another origin.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def number(value: float, spread: float = 0.0) -> str:
    """Four significant digits, or as many as show a difference of the size of `spread`."""
    if not abs(value) > 1e-6 * spread:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = 3 - math.floor(math.log10(min(abs(value), 10 * spread or math.inf)))
    text = f"{value:,.{min(max(decimals, 0), 12)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def moment(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"number": number, "percent": percent, "moment": moment}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    html = templates.get_template(template).render(root=request.scope["root_path"], **values)
    return HTMLResponse(html, status, HEADERS)


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(request.scope["root_path"] + path, 303)


class PageRoute(APIRoute):
    """Shows what would be a problem document as a page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except problems.EXPECTED as error:
                problem = problems.describe(error)
                return page(request, "error.html", problem.status, problem=problem)

        return handle_or_explain
