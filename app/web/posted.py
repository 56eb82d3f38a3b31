"""The body and options of a request, received once and read as rows or as a JSON document."""

from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request

from app import tables
from app.errors import InvalidError, TooLargeError

_LIGHT_BYTES = 512 * 1024
_LIGHT_TEXT_BYTES = 2048


class Posted:
    def __init__(self, request: Request, body: bytes, limits: tables.Limits) -> None:
        self.body = body
        self.limits = limits
        self.headers: dict[bytes, bytes] = request.scope["header_map"]
        self.query = query_of(request)
        # Whether reading takes a millisecond or so: short JSON or npy, or a few lines of text.
        if body.startswith((b"{", b"\x93NUMPY")):
            self.is_light = len(body) <= _LIGHT_BYTES
        else:
            packed = not body.isascii() or b"content-encoding" in self.headers
            self.is_light = len(body) <= _LIGHT_TEXT_BYTES and not packed

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def upload(self) -> tables.Upload:
        media_type, encoding = self.header(b"content-type"), self.header(b"content-encoding")
        return tables.read(self.body, media_type, encoding, self.query, self.limits)

    def decompressed(self) -> bytes:
        return tables.decompress(self.body, self.header(b"content-encoding"), self.limits)

    def document(self) -> dict[str, Any]:
        """A JSON object, whatever the Content-Type says. An empty body is an empty object."""
        document = tables.loads(self.decompressed() or b"{}")
        if not isinstance(document, dict):
            raise InvalidError("The body must be a JSON object.")
        return document

    def options(self) -> dict[str, Any]:
        return self.query | self.document()


async def receive(request: Request, limits: tables.Limits) -> Posted:
    """Reads ASGI messages itself: `request.body()` has no limit, and is slow for short bodies."""
    chunks, size, more = [], 0, True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        declared = int(request.scope["header_map"].get(b"content-length", 0)) if more else 0
        if size > limits.max_bytes or declared > limits.max_bytes:
            raise TooLargeError(f"This route takes at most {limits.max_bytes:,} bytes.")
    return Posted(request, b"".join(chunks), limits)


def query_of(request: Request) -> dict[str, Any]:
    if not (query := request.scope["query_string"]):
        return {}
    return tables.query_options(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))
