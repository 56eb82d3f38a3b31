"""Bounds on what a worker takes in: the number of requests, their size and their pace."""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import Any, TypeVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import BadRequestError, RequestTimeoutError, TooLargeError, UnavailableError
from app.settings import MIB, Settings
from app.web.access import HEALTH_PATHS
from app.web.budget import UNCOUNTED_BYTES, Budget

T = TypeVar("T")

MAX_HEADER_BYTES = 64 * 1024
_PROGRESS_BYTES = 16 * 1024  # restart a body's clock, so that a trickle does not
CROWDED_SECONDS = 2  # for which a caller may stall in a place that another is refused
_CHECK_SECONDS = 0.5
_ANSWER_PIECE = MIB // 4  # sent at a time, so that the rest stays ours to count and to drop


class HeadersTooLargeError(TooLargeError):
    status, title = 431, "Request header fields too large"


class LostBodyError(BadRequestError):
    """The server took the request for a change of protocol, and dropped its body."""

    headers = (("Connection", "close"),)


class Limits:
    """Probes pass an overloaded worker, lest it be restarted for being busy."""

    def __init__(self, app: ASGIApp, settings: Settings, budget: Budget) -> None:
        self.app = app
        self.settings = settings
        self.budget = budget
        self.exchanges: set[Exchange] = set()
        self._crowded = False
        self._next_check: asyncio.TimerHandle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        full = len(self.exchanges) >= self.settings.max_requests
        if full and scope["route_path"] not in HEALTH_PATHS:
            raise self.overloaded("requests")
        headers = scope["header_map"]
        if sum(map(len, headers.values())) > MAX_HEADER_BYTES:
            raise HeadersTooLargeError(f"The headers are larger than {MAX_HEADER_BYTES:,} bytes.")
        exchange = scope["exchange"] = Exchange(self, headers, receive, send)
        self.exchanges.add(exchange)
        if not self._next_check:
            self._check_later()
        try:
            await self.app(scope, exchange.receive, exchange.send)
        finally:
            self.exchanges.remove(exchange)
            del scope["exchange"]  # which would close a cycle
            if exchange.kept:
                self.budget.give_body(exchange.kept)

    def overloaded(self, what: str) -> UnavailableError:
        self._crowded = True
        return UnavailableError(f"Too many {what} are in progress. Try again shortly.")

    def _check_later(self) -> None:
        self._next_check = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        """One timer for all requests: one each would cost a tenth of a short score."""
        patience = self.settings.body_timeout
        overdue = monotonic() - (min(patience, CROWDED_SECONDS) if self._crowded else patience)
        for exchange in self.exchanges:
            if exchange.waiting and exchange.progress_at < overdue:
                exchange.expire()
        self._crowded, self._next_check = False, None
        if self.exchanges:
            self._check_later()


class Exchange:
    """One request's traffic with its caller, which must keep moving."""

    received = 0
    kept = 0  # bytes of the body that the budget counts
    complete = False
    waiting: asyncio.Task[Any] | None = None  # for the caller
    _expired = False

    def __init__(
        self, limits: Limits, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        self._limits, self._headers, self._receive, self._send = limits, headers, receive, send
        self.declared = int(headers.get(b"content-length", 0))
        self.progress_at = 0.0
        self._mark = 0  # the count of bytes received from which the clock restarts
        if self.declared > limits.settings.max_body_bytes:
            raise self._too_large()

    async def receive(self) -> Message:
        if self.complete:  # all that can come is word that the caller has left
            return await self._receive()
        if self.received >= self._mark:
            self.progress_at, self._mark = monotonic(), self.received + _PROGRESS_BYTES
        message = await self._in_time(self._receive())
        self.received += len(message.get("body", b""))
        if self.received > self._limits.settings.max_body_bytes:
            raise self._too_large()
        if message["type"] == "http.request" and not message.get("more_body"):
            self.complete = True
            if b"upgrade" in self._headers:
                self._check_not_lost()
        return message

    def keep_body(self) -> None:
        """Count what has been received as staying in memory. Declaring a size reserves nothing."""
        if self.received <= UNCOUNTED_BYTES:
            return
        more = self.received - self.kept
        if not self._limits.budget.take_for_body(more, self.kept, self.declared):
            raise self._limits.overloaded("large bodies")
        self.kept = self.received

    def send(self, message: Message) -> Awaitable[None]:
        if len(message.get("body", b"")) <= _ANSWER_PIECE:
            return self._send(message)
        return self._send_in_pieces(message)

    def expire(self) -> None:
        if self.waiting and not self._expired:
            self._expired = self.waiting.cancel()

    async def _send_in_pieces(self, message: Message) -> None:
        answer, budget = message["body"], self._limits.budget
        budget.take(len(answer), anyway=True)  # the work that made it has just given as much back
        try:
            for start in range(0, len(answer), _ANSWER_PIECE):
                end, self.progress_at = start + _ANSWER_PIECE, monotonic()
                more = end < len(answer) or message.get("more_body", False)
                await self._in_time(
                    self._send({**message, "body": answer[start:end], "more_body": more})
                )
                await asyncio.sleep(0)  # a quick reader never makes `send` yield
        except RequestTimeoutError:
            pass  # the server closes a connection whose answer is left unfinished
        finally:
            budget.give(len(answer))

    async def _in_time(self, step: Awaitable[T]) -> T:
        self.waiting = asyncio.current_task()
        try:
            return await step
        except asyncio.CancelledError:
            if self._expired and self.waiting and not self.waiting.uncancel():
                raise RequestTimeoutError("The body stopped arriving.") from None
            raise
        finally:
            self.waiting, self._expired = None, False

    def _check_not_lost(self) -> None:
        if not self.received and (self.declared or b"transfer-encoding" in self._headers):
            raise LostBodyError(
                "The server dropped the body, as the request asks to upgrade the protocol. Use "
                "HTTP/1.1 in the client, or start the service with `gmm serve`, which reads it."
            )

    def _too_large(self) -> TooLargeError:
        return TooLargeError(
            f"The body is larger than {self._limits.settings.max_body_bytes:,} bytes "
            "(GMM_MAX_BODY_BYTES). Send fewer rows, or train from a source."
        )
