"""An error as a page for a browser, and as a problem document for anyone else."""

import base64
import hashlib
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from app.web import problems
from app.web.pages.render import page, templates

# The API's own advice is about headers and routes.
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "The key is missing or wrong. Reload this page, and give the "
    "service's key as the password, with any user name.",
    HTTPStatus.METHOD_NOT_ALLOWED: "This address only receives a form, and has nothing to show.",
}


async def answer(request: Request, error: Exception) -> Response:
    response = await problems.answer(request, error)
    if not _wants_page(request):
        return response
    problem = problems.describe(error)
    # The stylesheet is inside the page, since a browser without the key could not load it.
    style = templates.get_template("style.css").render()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    detail = _ADVICE.get(problem.status, problem.detail)
    shown = page(
        request, "error.html", problem.status, title=problem.title, detail=detail, style=style
    )
    policy = shown.headers["Content-Security-Policy"]
    shown.headers["Content-Security-Policy"] = policy.replace(
        "style-src 'self'", f"style-src 'sha256-{digest}'"
    )
    shown.headers.update(
        {k: v for k, v in response.headers.items() if not k.startswith("content-")}
    )
    return shown


def _wants_page(request: Request) -> bool:
    if request.scope["route_path"].startswith(("/v1", "/v2")):
        return False
    endpoint = getattr(request.scope.get("route"), "endpoint", None)
    is_page = endpoint is not None and endpoint.__module__.startswith("app.web.pages")
    return is_page or "text/html" in request.headers.get("accept", "")
