"""uvicorn's HTTP protocol, with deadlines, a bound on headers and one system call for a response.

This builds on uvicorn's insides, so pyproject.toml bounds its version.
"""

import asyncio
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.settings import Settings
from app.web.limits import CROWDED_SECONDS, MAX_HEADER_BYTES

_WATCH_SECONDS = 1
_LARGE_READ = 64 * 1024


class Protocol(HttpToolsProtocol):
    _header_bytes = 0
    _stalled_seconds = 0
    _last_seen: object = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))
        self._settings: Settings = self.app_state["context"].settings
        self._watch = self.loop.call_later(_WATCH_SECONDS, self._drop_if_stalled)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        """Without uvicorn's keep-alive timer for each request: `_drop_if_stalled` does its job."""
        if self.pipeline:
            return super().on_response_complete()
        self.server_state.total_requests += 1
        return self._resume()

    def data_received(self, data: bytes) -> None:
        # The parser would keep endless headers, which the application never sees.
        in_headers = self.scope is not (self.cycle and self.cycle.scope)
        self._header_bytes = self._header_bytes + len(data) if in_headers else 0
        if self._header_bytes > 16 * MAX_HEADER_BYTES:
            return self.send_400_response("The headers are too large.")
        if len(data) > _LARGE_READ and self.cycle and self.cycle.response_complete:
            # Most likely the rest of a refused body: at full speed, it would hold up all others.
            self.flow.pause_reading()
            self.loop.call_soon(self._resume)
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    return self.send_400_response("This is not a proxy.")
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _resume(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request whose body the parser is about to skip."""
        return True

    def _head_without_upgrade(self) -> bytes:
        """A server may ignore `Upgrade` (RFC 9110), so the request is parsed again without it."""
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%s: %s\r\n" % line for line in self.headers if line[0] != b"upgrade"]
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(lines))

    def _drop_if_stalled(self) -> None:
        """End a connection that is idle, sends no whole request, or does not read its answer."""
        unsent, cycle = self.transport.get_write_buffer_size(), self.cycle
        in_headers = self.scope is not (cycle and cycle.scope)
        seen = cycle, in_headers, unsent, len(self.pipeline)
        if seen != self._last_seen or (cycle and not cycle.response_complete and not unsent):
            self._last_seen, self._stalled_seconds = seen, 0
        else:
            self._stalled_seconds += _WATCH_SECONDS
        timeout = self._settings.body_timeout
        if cycle and not in_headers and not cycle.more_body and not unsent:
            timeout = self.timeout_keep_alive  # between two requests
        elif len(self.connections) > self._settings.max_requests:
            timeout = CROWDED_SECONDS
        if self._stalled_seconds >= timeout:
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(_WATCH_SECONDS, self._drop_if_stalled)


class _JoiningTransport:
    """A transport that joins the writes of one turn of the event loop, such as head and body."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._pending: list[bytes] = []
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing  # skips `__getattr__`, on every request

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
