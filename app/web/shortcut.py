"""A short way to the scoring routes, because FastAPI's dispatch costs more than a score."""

from collections.abc import Iterable

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send


class Shortcut:
    """Calls the POST endpoints among `routes` directly, and leaves all else to `app`.

    They stay ordinary routes of `app`, and may take only the request and path parameters.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self.app = app
        self.routes = [route for route in routes if isinstance(route, APIRoute)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            path = scope["path"].removeprefix(scope["root_path"])
            for route in self.routes:
                if match := route.path_regex.match(path):
                    scope["route"] = route
                    response = await route.endpoint(Request(scope, receive), **match.groupdict())
                    await response(scope, receive, send)
                    return
        await self.app(scope, receive, send)
