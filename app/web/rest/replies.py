"""Answers about a batch."""

from collections.abc import Callable, Sequence
from typing import Any

from app import tables
from app.store.registry import LoadedModel
from app.web.fast_path import Reply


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
