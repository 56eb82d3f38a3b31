"""Bounds on what a worker takes in: the size of each request, and how much is in flight."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import RequestTimeoutError, TooLargeError, UnavailableError
from app.settings import Settings
from app.web.access import HEALTH_PATHS

# The server buffers this much of any request unasked, so the cap on requests bounds such bodies.
_SMALL_BODY = 64 * 1024
MAX_HEADER_BYTES = 64 * 1024


class HeadersTooLargeError(TooLargeError):
    status, title = 431, "Request header fields too large"


class Limits:
    """Probes pass an overloaded worker, lest it be restarted for being busy."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self.small_body = min(_SMALL_BODY, settings.max_body_bytes)
        self.requests = 0
        self.buffered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.requests >= self.settings.max_requests and scope["route_path"] not in HEALTH_PATHS:
            raise UnavailableError("Too many requests are in progress. Try again shortly.")
        headers = scope["header_map"]
        if sum(map(len, headers.values())) > MAX_HEADER_BYTES:
            raise HeadersTooLargeError(f"The headers are larger than {MAX_HEADER_BYTES:,} bytes.")
        declared = int(headers.get(b"content-length", 0))
        self.requests += 1
        try:
            if declared <= self.small_body and b"transfer-encoding" not in headers:
                await self.app(scope, receive, send)
            else:
                self._check_size(declared)
                await self._metered(scope, receive, send)
        finally:
            self.requests -= 1

    async def _metered(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count bytes as they arrive, so that a caller cannot reserve room by declaring it."""
        received = 0

        async def metered_receive() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(self.settings.body_timeout):
                    message = await receive()
            except TimeoutError:
                raise RequestTimeoutError("The body stopped arriving.") from None
            size = len(message.get("body", b""))
            received += size
            self.buffered += size
            self._check_size(received)
            # A body of any permitted size gets through when it is alone.
            if self.buffered > max(self.settings.max_buffered_bytes, received) and (
                received > self.small_body
            ):
                raise UnavailableError("Too many large bodies are in progress. Try again shortly.")
            return message

        try:
            await self.app(scope, metered_receive, send)
        finally:
            self.buffered -= received

    def _check_size(self, size: int) -> None:
        if size > self.settings.max_body_bytes:
            raise TooLargeError(
                f"The body is larger than {self.settings.max_body_bytes:,} bytes "
                "(GMM_MAX_BODY_BYTES). Send fewer rows, or train from a source."
            )
