"""A short way to the scoring routes, because FastAPI's dispatch costs more than a score."""

from collections.abc import Iterable
from functools import lru_cache

from fastapi.routing import APIRoute
from opentelemetry import trace
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send


class FastPath:
    """Calls the POST endpoints among `routes` directly, and leaves all else to `app`.

    They stay routes of `app`, for its documentation and its 405s. Each takes the request and its
    path parameters in order, and returns a `Reply`.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute], traced: bool) -> None:
        self.app = app
        self.routes = [route for route in routes if isinstance(route, APIRoute)]
        self.traced = traced
        self.find = lru_cache(maxsize=1024)(self._find)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope.get("method") == "POST" and self.find(scope["route_path"])
        if not found:
            return await self.app(scope, receive, send)
        scope["route"], parameters = found
        if self.traced:  # as FastAPI's router would
            span = trace.get_current_span()
            span.update_name(f"POST {scope['route'].path}")
            span.set_attribute("http.route", scope["route"].path)
        reply = await scope["route"].endpoint(Request(scope, receive), *parameters)
        await send({"type": "http.response.start", "status": 200, "headers": reply.raw_headers})
        return await send({"type": "http.response.body", "body": reply.body})

    def _find(self, path: str) -> tuple[APIRoute, tuple[str, ...]] | None:
        for route in self.routes:
            if match := route.path_regex.match(path):
                return route, match.groups()
        return None
