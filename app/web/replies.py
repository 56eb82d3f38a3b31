"""Responses about a batch of rows."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.responses import Response

from app import tables
from app.store.registry import LoadedModel


class Reply(Response):
    """A plain 200, built in a fraction of the time that `Response` takes to weigh its options."""

    status_code = 200
    background = None

    def __init__(self, body: bytes, media_type: str, *headers: tuple[bytes, bytes]) -> None:
        self.body = body
        self.raw_headers = [
            (b"content-type", media_type.encode()),
            (b"content-length", b"%d" % len(body)),
            *headers,
        ]


def reply(
    media_type: str,
    model: LoadedModel,
    skipped: Sequence[tables.Skipped],
    write: Callable[..., bytes],
    *contents: Any,
) -> Reply:
    """`write` the contents, saying which version answers and which lines were no rows."""
    about: dict[str, Any] = {"model": model.name, "version": model.version}
    headers = []
    if skipped and media_type == tables.JSON:
        about["skipped"] = skipped
    elif skipped:
        headers.append(tables.skipped_header(skipped))
    return Reply(write(media_type, about, *contents), media_type, *headers)
