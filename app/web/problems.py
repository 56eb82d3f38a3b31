"""Every error as a response: an RFC 9457 problem document, or `{"error": …}` under /v2."""

import logging
from collections.abc import Iterator, Mapping
from http import HTTPMethod, HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match

from app.errors import InvalidError, ServiceError, UnavailableError
from gmm import DataError, GMMError

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
EXPECTED = (ServiceError, GMMError, RequestValidationError, HTTPException, ClientDisconnect)


class Problem(BaseModel):
    """What went wrong, after RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and, where there is one, a remedy.")
    row: int | None = Field(default=None, description="The row at fault, counted from 0.")
    line: int | None = Field(default=None, description="Its line in the file, counted from 1.")
    column: str | None = Field(default=None, description="The column at fault.")
    job: str | None = Field(default=None, description="The id of the job that failed.")

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return JSONResponse(self.model_dump(exclude_none=True), self.status, headers, MEDIA_TYPE)


def describe(error: Exception) -> Problem:
    fields: dict[str, Any] = {"status": InvalidError.status, "title": InvalidError.title}
    detail = str(error)
    match error:
        case ServiceError():
            fields = {"status": error.status, "title": error.title}
        case DataError():
            fields |= {"row": error.row, "line": error.line, "column": error.column}
        case GMMError():
            pass
        case RequestValidationError():
            faults = [(".".join(map(str, f["loc"])), f["msg"]) for f in error.errors()[:5]]
            detail = "; ".join(f"{place or 'body'}: {message}" for place, message in faults)
        case HTTPException():
            fields = {"status": error.status_code, "title": HTTPStatus(error.status_code).phrase}
            detail = f"{error.detail}. The routes are listed at /docs."
        case ClientDisconnect():
            fields = {"status": 400, "title": "Bad request"}
            detail = "The connection closed before the answer."
        case _:
            fields = {"status": ServiceError.status, "title": ServiceError.title}
            detail = "The service failed. Its log has the cause, under this X-Request-ID."
    # Messages quote the caller's text, which JSON lets hold half of a surrogate pair.
    return Problem(**fields, detail=detail.encode(errors="replace").decode())


async def answer(request: Request, error: Exception) -> Response:
    problem = describe(error)
    if isinstance(error, UnavailableError) and error.__cause__:
        logger.warning("%s", error, extra={"cause": repr(error.__cause__)})
    headers = dict(getattr(error, "headers", None) or {})
    if retry_after := getattr(error, "retry_after", None):
        headers["Retry-After"] = str(retry_after)
    if problem.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = 'Basic realm="gmm-service", charset="UTF-8"'
    if problem.status == HTTPStatus.METHOD_NOT_ALLOWED:
        headers["Allow"] = ", ".join(_allowed_methods(request))
    if request.scope["route_path"].startswith("/v2"):
        return JSONResponse({"error": problem.detail}, problem.status, headers)
    return problem.response(headers)


def _allowed_methods(request: Request) -> Iterator[str]:
    """Of all routes with this path. The router itself names only the first one's."""
    for method in HTTPMethod:
        scope = {**request.scope, "method": method.value}
        if any(route.matches(scope)[0] is Match.FULL for route in request.app.routes):
            yield method.value
