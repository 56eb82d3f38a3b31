"""Bounds on what a worker takes in: the number of requests, their size and their pace."""

import asyncio
import io
from collections.abc import Awaitable
from time import monotonic
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Send

from app.errors import BadRequestError, RequestTimeoutError, TooLargeError, UnavailableError
from app.settings import MIB, Settings
from app.telemetry import logs
from app.web.budget import UNCOUNTED_BYTES, Budget

MAX_HEADER_BYTES = 64 * 1024
CROWDED_SECONDS = 2  # how long a caller may stall while others are being refused
_PROGRESS_BYTES = 16 * 1024  # this much restarts a body's clock, so that a trickle does not
_CHECK_SECONDS = 0.5
_ANSWER_PIECE = MIB // 4  # sent at a time, so that the rest can be counted, and dropped


class HeadersTooLargeError(TooLargeError):
    status, title = 431, "Request header fields too large"


class LostBodyError(BadRequestError):
    """The server took the request for a change of protocol, and dropped its body."""

    headers = (("Connection", "close"),)


class Admission:
    """Admits requests, and times out those whose callers stall."""

    def __init__(self, settings: Settings, budget: Budget) -> None:
        self.budget = budget
        self.max_body_bytes = settings.max_body_bytes
        self._max_requests, self._body_timeout = settings.max_requests, settings.body_timeout
        self._exchanges: set[Exchange] = set()
        self._crowded = False
        self._next_check: asyncio.TimerHandle | None = None

    def admit(self, exchange: "Exchange", is_probe: bool) -> None:
        """Probes pass an overloaded worker, or it would be restarted for being busy."""
        if len(self._exchanges) >= self._max_requests and not is_probe:
            raise self.overloaded("requests")
        if len(b"".join(exchange.headers.values())) > MAX_HEADER_BYTES:
            raise HeadersTooLargeError(f"The headers are larger than {MAX_HEADER_BYTES:,} bytes.")
        if exchange.declared > self.max_body_bytes:
            raise self.too_large()
        self._exchanges.add(exchange)
        if not self._next_check:
            self._check_later()

    def release(self, exchange: "Exchange") -> None:
        self._exchanges.discard(exchange)
        if exchange.kept:
            self.budget.give_body(exchange.kept)

    def overloaded(self, what: str) -> UnavailableError:
        self._crowded = True
        return UnavailableError(f"Too many {what} are in progress. Try again shortly.")

    def too_large(self) -> TooLargeError:
        return TooLargeError(
            f"The body is larger than {self.max_body_bytes:,} bytes "
            "(GMM_MAX_BODY_BYTES). Send fewer rows, or train from a source."
        )

    def _check_later(self) -> None:
        self._next_check = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        """One timer for all requests: one each would cost a tenth of a short score."""
        timeout = min(self._body_timeout, CROWDED_SECONDS) if self._crowded else self._body_timeout
        for exchange in self._exchanges:
            exchange.expire_if_stalled_since(monotonic() - timeout)
        self._crowded, self._next_check = False, None
        if self._exchanges:
            self._check_later()


class Exchange:
    """One request and its response: ASGI's `receive` and `send`, with limits and deadlines."""

    def __init__(
        self, lines: list[tuple[bytes, bytes]], receive: Receive, send: Send, admission: Admission
    ) -> None:
        self.headers = headers = dict(lines)
        if len(headers) < len(lines):  # a header on several lines is one list (RFC 9110)
            for name in headers.keys() & (b"accept", b"content-encoding"):
                headers[name] = b",".join(value for key, value in lines if key == name)
        self.id = logs.identify_request(headers.get(b"x-request-id"))
        self.status = 0  # of the response, once it has begun
        self.declared = int(headers.get(b"content-length", 0))
        self.kept = 0  # bytes of the body that the budget counts
        self._admission, self._receive, self._send = admission, receive, send
        self._received = self._next_progress = 0
        self._progress_at = 0.0
        self._complete = self._expired = False
        self._waiting: asyncio.Task[Any] | None = None  # the task, while it waits for the caller

    async def receive(self) -> Message:
        if self._complete:  # all that can come is word that the caller has left
            return await self._receive()
        if self._received >= self._next_progress:
            self._progress_at, self._next_progress = monotonic(), self._received + _PROGRESS_BYTES
        self._waiting = asyncio.current_task()
        try:
            message = await self._receive()
        except asyncio.CancelledError:
            if self._timed_out():
                raise RequestTimeoutError("The body stopped arriving.") from None
            raise
        finally:
            self._waiting = None
        if message["type"] == "http.request":
            self._received += len(message["body"])
            self._complete = not message.get("more_body")
            if self._received > self._admission.max_body_bytes:
                raise self._admission.too_large()
            if self._complete and not self._received:
                self._check_not_lost()
        return message

    async def body(self, max_bytes: int) -> bytes:
        """The whole body. The budget counts what has arrived: declaring a size reserves nothing."""
        buffer = None
        while max(self.declared, self._received) <= max_bytes:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            if self._received > UNCOUNTED_BYTES:
                self._keep()
            data: bytes = message["body"]
            if buffer or not self._complete:
                buffer = buffer or io.BytesIO()
                buffer.write(data)
            if self._complete and self._received <= max_bytes:
                return buffer.getvalue() if buffer else data
        raise TooLargeError(f"This route takes at most {max_bytes:,} bytes.")

    def send(self, message: Message) -> Awaitable[None]:
        if not self.status:
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id.encode())]
        elif len(message.get("body", b"")) > _ANSWER_PIECE:
            return self._send_in_pieces(message)
        return self._send(message)

    def expire_if_stalled_since(self, moment: float) -> None:
        if self._waiting and self._progress_at < moment and not self._expired:
            self._expired = self._waiting.cancel()

    def _timed_out(self) -> bool:
        """Whether a cancellation came from the deadline alone. If so, it is withdrawn."""
        expired, self._expired = self._expired, False
        return bool(expired and self._waiting and not self._waiting.uncancel())

    def _keep(self) -> None:
        more = self._received - self.kept
        if not self._admission.budget.take_for_body(more, self.kept, self.declared):
            raise self._admission.overloaded("large bodies")
        self.kept = self._received

    async def _send_in_pieces(self, message: Message) -> None:
        answer, budget = message["body"], self._admission.budget
        budget.take(len(answer), anyway=True)  # the work that made it has just given as much back
        self._waiting = asyncio.current_task()
        try:
            for start in range(0, len(answer), _ANSWER_PIECE):
                end, self._progress_at = start + _ANSWER_PIECE, monotonic()
                more = end < len(answer) or message.get("more_body", False)
                await self._send({**message, "body": answer[start:end], "more_body": more})
                await asyncio.sleep(0)  # a quick reader never makes `send` yield
        except asyncio.CancelledError:
            if not self._timed_out():  # else the server closes the unfinished answer's connection
                raise
        finally:
            self._waiting = None
            budget.give(len(answer))

    def _check_not_lost(self) -> None:
        if b"upgrade" in self.headers and (self.declared or b"transfer-encoding" in self.headers):
            raise LostBodyError(
                "The server dropped the body, as the request asks to upgrade the protocol. Use "
                "HTTP/1.1 in the client, or start the service with `gmm serve`, which reads it."
            )
