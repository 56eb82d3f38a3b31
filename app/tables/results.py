"""Results, one entry a row, in the format that the caller accepts.

orjson writes every number, in CSV too, and a block of rows at a time since it holds the GIL.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import orjson

from app.costs import spend
from app.tables import media
from app.tables.arrays import write_npz
from app.tables.table import Skipped
from gmm.arrays import Array, Floats
from gmm.data import times
from gmm.data.cells import is_missing, to_label
from gmm.data.schema import Schema
from gmm.data.table import Column

_Part = tuple[tuple[str, ...], Any]  # a list, an array or a matrix, and the names of its columns
_BLOCK_CELLS = 50_000
_HEADER_BYTES = 3000  # proxies refuse answers with 4 kB of headers
# What a spreadsheet would run. A plain number such as -5 is safe, and stays as it is.
_FORMULA = re.compile(r"(?![+-]?[0-9]+(\.[0-9]+)?\Z)(\s*[=+@-]|[\t\r])")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


def write(media_type: str, meta: Mapping[str, Any], columns: Mapping[str, Any]) -> bytes:
    """Encode `columns`: arrays or lists, under our own names. CSV and Parquet drop `meta`."""
    n_cells = 0
    for values in columns.values():
        n_cells += values.size if type(values) is np.ndarray else _weight(values)
    binary = media_type in (media.NPZ, media.PARQUET)
    spend((32 if binary else 64) * n_cells, (1e-8 if binary else 5e-8) * n_cells)
    if media_type == media.NPZ:
        return write_npz({name: _to_array(value) for name, value in {**meta, **columns}.items()})
    if media_type != media.JSON:
        return _write_flat(media_type, [(_names(*item), item[1]) for item in columns.items()])
    if n_cells <= _BLOCK_CELLS:
        return _dumps({**meta, **columns})
    parts: list[bytes] = []
    for name, values in {**meta, **columns}.items():
        parts += b",", _dumps(name), b":"
        blocks = list(_blocks([values])) if name in columns else []
        for rows in blocks:
            parts += b"," if rows.start else b"[", _dumps(values[rows])[1:-1]
        parts.append(b"]" if blocks else _dumps(values))
    return b"".join([b"{", *parts[1:], b"}"])


def write_points(
    media_type: str,
    meta: Mapping[str, Any],
    schema: Schema,
    columns: Mapping[str, Any],
    sent: Callable[[int], Column] | None = None,
) -> bytes:
    """Like `write`, where `points` and `std` have a column a feature.

    Times are ISO text. Levels go by name, in the type that they were `sent` in.
    """
    meta, points = {**meta, "features": list(schema.features)}, columns["points"]
    if media_type == media.NPZ:  # one array holds one type: categories stay codes, with their key
        levels = {f"levels/{name}": list(known) for name, known in schema.levels.items()}
        spend(sum(200 * len(known) for known in levels.values()))
        return write(media_type, {**meta, **levels}, columns)
    if media_type == media.JSON and not schema.converters:
        return write(media_type, meta, columns)
    spend(120 * points.size, 2e-7 * points.size)
    cells: list[Any] = list(points.T)
    for at, name in enumerate(schema.features):
        if name in schema.levels:
            cells[at] = _named(cells[at], schema.levels[name], sent(at) if sent else None)
        elif name in schema.times:
            cells[at] = times.to_text(cells[at])
    if media_type == media.JSON:
        rows = zip(*(x if type(x) is list else x.tolist() for x in cells), strict=True)
        return write(media_type, meta, {**columns, "points": [list(row) for row in rows]})
    parts: list[_Part] = []
    for key, values in columns.items():
        if key == "points" and schema.converters:
            parts += (((name,), x) for name, x in zip(schema.features, cells, strict=True))
        elif key in ("points", "std"):
            suffix = "_std" if key == "std" else ""
            parts.append((tuple(name + suffix for name in schema.features), values))
        else:
            parts.append((_names(key, values), values))
    return _write_flat(media_type, parts)


def skipped_header(skipped: Sequence[Skipped]) -> tuple[bytes, bytes]:
    """For an answer that is not JSON. If the lines are too many, the last entry says so."""
    entries = list(skipped[: _HEADER_BYTES // 50])
    if more := len(skipped) - len(entries):
        entries.append({"line": skipped[-more]["line"], "reason": f"{more} more from here on"})
    return b"gmm-skipped", orjson.dumps(entries)


def _named(codes: Floats, levels: Sequence[str], sent: Column | None) -> list[Any]:
    """The level of each code. An unseen level has no name but the one that was sent."""
    places = np.nan_to_num(codes, nan=len(levels)).astype(np.intp).tolist()
    given = sent.to_list() if sent else [None] * len(places)
    examples = [cell for cell in given if not is_missing(cell)] or map(_typed, levels[:100])
    as_text = any(isinstance(cell, str) for cell in examples)
    names = {
        at: levels[at] if as_text else _typed(levels[at]) for at in set(places) - {len(levels)}
    }
    plain = (str, int, float, bool, type(None))
    return [
        names[at] if at in names else cell if type(cell) in plain else str(cell)
        for at, cell in zip(places, given, strict=True)
    ]


def _typed(level: str) -> Any:
    """The number or boolean that has just this label, or else the text."""
    with suppress(ValueError):
        if type(value := orjson.loads(level)) in (int, float, bool) and to_label(value) == level:
            return value
    return level


def _dumps(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        value = np.ascontiguousarray(value)
    return orjson.dumps(value, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)


def _weight(values: Any) -> int:
    """About how many numbers cost as much to write."""
    if type(values) is not list:
        return int(getattr(values, "size", 1))
    # Text counts by its length; a row's reasons count for eight numbers each.
    return sum(
        8 * len(x) + 4 if type(x) is list else len(x) // 8 + 4 if type(x) is str else 4
        for x in values
    )


def _blocks(columns: Sequence[Any]) -> Iterator[slice]:
    if isinstance(columns[0], list | np.ndarray) and (n_rows := len(columns[0])):
        size = max(1, _BLOCK_CELLS * n_rows // max(sum(map(_weight, columns)), 1))
        for start in range(0, n_rows, size):
            spend()
            yield slice(start, start + size)


def _to_array(values: Any) -> Array:
    if type(values) is list:
        values = _one_type(values)
        if values and all(type(value) is int for value in values):
            return np.array(values, np.int64 if max(values) < 2**63 else np.uint64)
        if None in values:
            values = ["" if value is None else str(value) for value in values]
        # Every text takes the room of the longest.
        spend(12 * len(values) * max((len(x) for x in values if type(x) is str), default=0))
    return np.asarray(values)


def _one_type(values: list[Any]) -> list[Any]:
    """The values if they fit one column type exactly, else as text: nested ones as JSON."""
    known = [value for value in values if value is not None]
    types = set(map(type, known))
    if types in ({float}, {bool}) or (types == {int} and (min(known) >= 0 or max(known) < 2**63)):
        return values
    return [x if x is None or type(x) is str else _dumps(x).decode() for x in values]


def _names(name: str, values: Any) -> tuple[str, ...]:
    return _numbered(name, values.shape[1]) if getattr(values, "ndim", 1) == 2 else (name,)


@lru_cache(maxsize=64)
def _numbered(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}_{at}" for at in range(count))


@lru_cache(maxsize=64)
def _header(parts: tuple[tuple[str, ...], ...]) -> tuple[list[str], bytes]:
    """The names, made distinct since a feature may be called "component", and their CSV line."""
    names: dict[str, None] = {}
    for name in chain(*parts):
        while name in names:
            name += "_"
        names[name] = None
    return list(names), b",".join(map(_csv_cell, names)) + b"\n"


def _write_flat(media_type: str, parts: list[_Part]) -> bytes:
    names, header = _header(tuple(names for names, _ in parts))
    values = [
        x if type(x) is np.ndarray and x.dtype.kind in "fiub" else _one_type(list(x))
        for _, x in parts
    ]
    if media_type == media.PARQUET:
        columns = chain(*(np.transpose(x) if getattr(x, "ndim", 1) == 2 else [x] for x in values))
        return bytes(media.parquet().write(dict(zip(names, columns, strict=True))))
    empty = b'""' if len(names) == 1 else b""  # lest a row be a blank line
    ends, lines = [b","] * (len(values) - 1) + [b"\n"], [header]
    for rows in _blocks(values):
        pieces = [_csv_rows(x[rows], end, empty) for x, end in zip(values, ends, strict=True)]
        lines.append(b"".join(chain.from_iterable(zip(*pieces, strict=True))))
    return b"".join(lines)


def _csv_rows(values: Any, end: bytes, empty: bytes) -> list[bytes]:
    """Each row's cells, followed by `end`. Searches for a single byte are by far the quickest."""
    if type(values) is list:
        return [(_csv_cell(cell) or empty) + end for cell in values]
    text = _dumps(values.reshape(len(values), -1))[2:-2]
    text = text.replace(b"null", empty) if b"n" in text else text
    text = text.replace(b"]", b"") if end == b"," else text.replace(b"],", end)
    return (text + end).split(b"[")


def _csv_cell(cell: Any) -> bytes:
    if type(cell) is not str:
        return _dumps(cell).replace(b"null", b"")
    text = "'" + cell if _FORMULA.match(cell) else cell
    return ('"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text).encode()
