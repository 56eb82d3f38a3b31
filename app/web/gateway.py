"""The one middleware: it admits a request, answers any error, and counts and logs the outcome."""

import logging
from time import perf_counter

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.settings import Settings
from app.telemetry.metrics import Metrics
from app.web import pages, problems
from app.web.access import HEALTH_PATHS, Access
from app.web.budget import Budget
from app.web.limits import Admission, Exchange

logger = logging.getLogger(__name__)

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
# Successes that come too often to log by default. The metrics count them.
_ROUTINE = ("/score", "/infer", "/metrics", *HEALTH_PATHS)


class Gateway:
    """Adds to a scope: `exchange`, `state.full_access`, and `route_path`, which has no prefix."""

    def __init__(self, app: ASGIApp, settings: Settings, budget: Budget, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._access, self._admission = Access(settings), Admission(settings, budget)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, admission = perf_counter(), self._admission
        path = scope["route_path"] = scope["path"].removeprefix(scope["root_path"])
        exchange = scope["exchange"] = Exchange(scope["headers"], receive, send, admission)
        try:
            is_probe = path in HEALTH_PATHS
            if not is_probe:
                scope["state"]["full_access"] = self._access.check(scope, exchange.headers)
            admission.admit(exchange, is_probe)
            await self._app(scope, exchange.receive, exchange.send)
        except Exception as error:
            if not isinstance(error, problems.EXPECTED):
                logger.exception("Request failed")
            if not exchange.status:
                response = await pages.answer(Request(scope), error)
                await response(scope, receive, exchange.send)
        finally:
            admission.release(exchange)
            del scope["exchange"]  # which would close a reference cycle
        return self._record(scope, exchange.status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from closed sets, so that no caller can make up a series.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = scope["route"].path if "route" in scope else "other"
        self._metrics.count_request(method, route, status, seconds)
        level = logging.DEBUG if status == 200 and route.endswith(_ROUTINE) else logging.INFO
        if logger.isEnabledFor(level):
            fields = {"method": scope["method"], "path": scope["path"], "status": status}
            logger.log(level, "Request", extra={**fields, "ms": round(1000 * seconds, 2)})
