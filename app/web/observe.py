"""The outermost layer: a request gets an id, an answer whatever fails, a count and a log line."""

import itertools
import logging
import re
import secrets
from collections.abc import Awaitable
from time import perf_counter

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.telemetry.logs import request_id
from app.telemetry.metrics import Metrics
from app.web import pages, problems
from app.web.access import HEALTH_PATHS

logger = logging.getLogger(__name__)

_CALLERS_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
# Successes that come too often to log by default. The metrics count them.
_ROUTINE = ("/score", "/infer", "/metrics", *HEALTH_PATHS)


class Observe:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics
        worker = secrets.token_hex(8).encode()
        self.ids = (b"%s-%x" % (worker, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 0
        identifier = scope["header_map"].get(b"x-request-id")
        if not (identifier and _CALLERS_ID.fullmatch(identifier)):
            identifier = next(self.ids)
        request_id.set(identifier.decode())

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier)]
            return send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            if not isinstance(error, problems.EXPECTED):
                logger.exception("Request failed")
            if not status:
                response = await pages.answer(Request(scope), error)
                await response(scope, receive, send_with_id)
        self._record(scope, status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from closed sets, so that no caller can make up a series.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = scope["route"].path if "route" in scope else "other"
        self.metrics.count_request(method, route, status, seconds)
        level = logging.DEBUG if status == 200 and route.endswith(_ROUTINE) else logging.INFO
        if logger.isEnabledFor(level):
            fields = {"method": scope["method"], "path": scope["path"], "status": status}
            logger.log(level, "Request", extra={**fields, "ms": round(1000 * seconds, 2)})
