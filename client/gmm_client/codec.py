"""JSON, through orjson where that is installed: it is ten times as fast on numbers."""

import json
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

_orjson = find_spec("orjson") and import_module("orjson")
from_json = (_orjson or json).loads


def to_json(value: Any) -> bytes:
    if _orjson:
        with suppress(TypeError):  # it refuses huge integers, and keys that are no text
            ours = _orjson.OPT_PASSTHROUGH_DATACLASS | _orjson.OPT_PASSTHROUGH_DATETIME
            text: bytes = _orjson.dumps(value, _plain, ours)
            if b"null" not in text:  # which it also writes for an infinity, hiding a bad cell
                return text
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    """Arrays, series, ranges and mixtures as lists and dicts; a time or a path as text."""
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    for method in ("tolist", "to_list", "to_dict", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    return list(value) if isinstance(value, range | tuple | set) else str(value)
