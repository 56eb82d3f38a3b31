"""uvicorn's HTTP protocol, with a bound on headers and one system call for a response."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.web.limits import MAX_HEADER_BYTES


class Protocol(HttpToolsProtocol):
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Gathering(transport)))

    def data_received(self, data: bytes) -> None:
        """The parser would keep endless headers, which no layer above it ever gets to see."""
        in_headers = self.scope is not (self.cycle and self.cycle.scope)
        self._header_bytes = self._header_bytes + len(data) if in_headers else 0
        if self._header_bytes > 16 * MAX_HEADER_BYTES:
            self.send_400_response("The headers are too large.")
        else:
            super().data_received(data)


class _Gathering:
    """A transport that joins the writes of one turn of the event loop, such as head and body."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._pending: list[bytes] = []
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing  # asked for each request: spare it `__getattr__`

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pending:
            self._call_soon(self._flush)
        self._pending.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending and not self._transport.is_closing():
            self._transport.writelines(pending)
