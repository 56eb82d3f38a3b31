"""Results, one entry a row, in the format that the caller accepts.

orjson writes every number, in CSV too. It holds the GIL, so it gets a block of rows at a time.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import orjson

from app.costs import spend
from app.tables import media
from app.tables.npy import write_npz
from app.tables.table import Skipped
from gmm.arrays import Array, Floats
from gmm.data import times
from gmm.data.cells import is_missing, to_label
from gmm.data.schema import Schema
from gmm.data.table import Column

_BLOCK_CELLS = 50_000
_TEXT_BYTES, _TEXT_SECONDS = 64, 5e-8  # of writing one number
_BINARY_BYTES, _BINARY_SECONDS = 32, 1e-8
_HEADER_BYTES = 3000  # proxies refuse answers with 4 kB of headers
# What a spreadsheet would run. A plain number such as -5 is safe, and stays as it is.
_FORMULA = re.compile(r"(?![+-]?[0-9]+(\.[0-9]+)?\Z)(\s*[=+@-]|[\t\r])")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


def write(media_type: str, meta: Mapping[str, Any], columns: Mapping[str, Any]) -> bytes:
    """Encode `columns`, each an array or a list. CSV and Parquet have no place for `meta`."""
    if media_type == media.JSON:
        return write_json({**meta, **columns}, columns.values())
    if media_type == media.NPZ:
        n_cells = _n_cells(columns.values())
        spend(_BINARY_BYTES * n_cells, _BINARY_SECONDS * n_cells)
        return write_npz({name: _to_array(value) for name, value in {**meta, **columns}.items()})
    return _write_flat(media_type, [_names(*item) for item in columns.items()], columns.values())


def write_json(document: dict[str, Any], columns: Iterable[Any]) -> bytes:
    """Encode `document`, whose dicts and tuples hold `columns` and little else."""
    n_cells = _n_cells(columns)
    spend(_TEXT_BYTES * n_cells, _TEXT_SECONDS * n_cells)
    return _dumps(document) if n_cells <= _BLOCK_CELLS else b"".join(_json_pieces(document))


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
            cells[at] = _level_names(cells[at], schema.levels[name], sent(at) if sent else None)
        elif name in schema.times:
            cells[at] = times.to_text(cells[at])
    if media_type == media.JSON:
        rows = zip(*(x if type(x) is list else x.tolist() for x in cells), strict=True)
        return write(media_type, meta, {**columns, "points": [list(row) for row in rows]})
    parts: list[tuple[tuple[str, ...], Any]] = []
    for key, values in columns.items():
        if key == "points" and schema.converters:
            parts += (((name,), x) for name, x in zip(schema.features, cells, strict=True))
        elif key in ("points", "std"):
            suffix = "_std" if key == "std" else ""
            parts.append((tuple(name + suffix for name in schema.features), values))
        else:
            parts.append((_names(key, values), values))
    return _write_flat(media_type, *zip(*parts, strict=True))


def skipped_header(skipped: Sequence[Skipped]) -> tuple[bytes, bytes]:
    """For an answer that is not JSON. If the lines are too many, the last entry says so."""
    entries = list(skipped[: _HEADER_BYTES // 50])
    if more := len(skipped) - len(entries):
        entries.append({"line": skipped[-more]["line"], "reason": f"{more} more from here on"})
    return b"gmm-skipped", orjson.dumps(entries)


def _level_names(codes: Floats, levels: Sequence[str], sent: Column | None) -> list[Any]:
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
    return orjson.dumps(value, _unsupported, orjson.OPT_SERIALIZE_NUMPY)


def _unsupported(array: Array) -> Any:
    """orjson takes only contiguous arrays of numbers."""
    return array.tolist() if array.flags.c_contiguous else np.ascontiguousarray(array)


def _json_pieces(value: Any) -> Iterator[bytes]:
    if not (isinstance(value, dict | tuple | list | np.ndarray) and len(value)):
        yield _dumps(value)
    elif isinstance(value, dict):
        for at, (key, item) in enumerate(value.items()):
            yield (b"," if at else b"{") + _dumps(key) + b":"
            yield from _json_pieces(item)
        yield b"}"
    elif isinstance(value, tuple):
        for at, item in enumerate(value):
            yield b"," if at else b"["
            yield from _json_pieces(item)
        yield b"]"
    else:
        for rows in _blocks(len(value), _n_cells([value])):
            yield b"," if rows.start else b"["
            yield _dumps(value[rows])[1:-1]
        yield b"]"


def _n_cells(columns: Iterable[Any]) -> int:
    """How many numbers cost about as much to write. A row's reasons count for eight each."""
    total = 0
    for values in columns:
        if type(values) is not list:
            total += getattr(values, "size", 1)
            continue
        for x in values:
            total += 4 + (8 * len(x) if type(x) is list else len(x) // 8 if type(x) is str else 0)
    return total


def _blocks(n_rows: int, n_cells: int) -> Iterator[slice]:
    size = max(1, _BLOCK_CELLS * n_rows // max(n_cells, 1))
    for start in range(0, n_rows, size):
        spend()  # abandoned work stops here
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
    is_matrix = getattr(values, "ndim", 1) == 2
    return tuple([f"{name}_{at}" for at in range(values.shape[1])] if is_matrix else [name])


@lru_cache(maxsize=64)
def _header(parts: tuple[tuple[str, ...], ...]) -> tuple[list[str], bytes]:
    """The names, made distinct since a feature may be called "component", and their CSV line."""
    names: dict[str, None] = {}
    for name in chain(*parts):
        while name in names:
            name += "_"
        names[name] = None
    return list(names), b",".join(map(_csv_cell, names))


def _write_flat(media_type: str, names: Iterable[tuple[str, ...]], parts: Iterable[Any]) -> bytes:
    """CSV or Parquet. Each part is a list, an array or a matrix, with the names of its columns."""
    distinct, header = _header(tuple(names))
    parts = [
        x if type(x) is np.ndarray and x.dtype.kind in "fiub" else _one_type(list(x)) for x in parts
    ]
    n_cells = _n_cells(parts)
    if media_type == media.PARQUET:
        spend(_BINARY_BYTES * n_cells, _BINARY_SECONDS * n_cells)
        columns = chain(*(x.T if getattr(x, "ndim", 1) == 2 else [x] for x in parts))
        return bytes(media.parquet().write(dict(zip(distinct, columns, strict=True))))
    spend(_TEXT_BYTES * n_cells, _TEXT_SECONDS * n_cells)
    empty = b'""' if len(distinct) == 1 else b""  # or the row would be a blank line
    lines = [header]
    for rows in _blocks(len(parts[0]), n_cells):
        cells = [_csv_cells(x[rows], empty) for x in parts]
        lines.append(b"\n".join(map(b",".join, zip(*cells, strict=True))))
    return b"\n".join([*lines, b""])


def _csv_cells(values: Any, empty: bytes) -> list[bytes]:
    """The text of each row of `values`."""
    if type(values) is list:
        return [_csv_cell(cell) or empty for cell in values]
    text = _dumps(values)
    text = text.replace(b"null", empty) if b"n" in text else text
    return text[1:-1].split(b",") if values.ndim == 1 else text[2:-2].split(b"],[")


def _csv_cell(cell: Any) -> bytes:
    if type(cell) is not str:
        return _dumps(cell).replace(b"null", b"")
    text = "'" + cell if _FORMULA.match(cell) else cell
    return ('"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text).encode()
