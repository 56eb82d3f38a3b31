"""The body and options of a request, received once and read as rows or as a JSON document."""

from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request

from app import tables
from app.errors import InvalidError
from app.tables.json_table import loads


class RequestBody:
    def __init__(self, request: Request, data: bytes, limits: tables.Limits) -> None:
        self.data, self.limits, self.query = data, limits, query_of(request)
        self.headers: dict[bytes, bytes] = request.scope["exchange"].headers
        self._encoding = self.headers.get(b"content-encoding", b"").decode("latin-1")

    def upload(self) -> tables.Upload:
        content_type = self.headers.get(b"content-type", b"").decode("latin-1")
        return tables.read(self.data, content_type, self._encoding, self.query, self.limits)

    def result_type(self) -> str:
        return tables.negotiate(self.headers.get(b"accept", b"").decode("latin-1"))

    def decompressed(self) -> bytes:
        return tables.decompress(self.data, self._encoding, self.limits)

    def document(self) -> dict[str, Any]:
        """A JSON object, whatever the Content-Type says. An empty body is an empty object."""
        document = loads(self.decompressed() or b"{}")
        if not isinstance(document, dict):
            raise InvalidError("The body must be a JSON object.")
        return document

    def options(self) -> dict[str, Any]:
        return tables.without_nulls(self.query) | tables.without_nulls(self.document())


async def receive(request: Request, limits: tables.Limits) -> RequestBody:
    return RequestBody(request, await request.scope["exchange"].body(limits.max_bytes), limits)


def query_of(request: Request) -> dict[str, Any]:
    if not (query := request.scope["query_string"]):
        return {}
    return tables.query_options(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))
