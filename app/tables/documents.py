"""JSON and JSON Lines: rows as arrays or as records."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import simdjson

from app.tables.cells import ABSENT, ragged
from app.tables.columns import NUMBER_TYPES, Column, Floats, default_names
from app.tables.media import JSON, MEDIA_TYPES
from app.tables.options import Limits
from gmm.errors import DataError

_BULK_BYTES = 4096  # from here on, skipping Python's float objects pays for the shape checks
_SHORT_CSV_BYTES = 2**20  # a longer file goes to Polars, which does not hold the GIL
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_NOT_FINITE = re.compile(_STRING + rb"|(NaN|-Infinity|Infinity)")
_NOT_FINITE_OR_HUGE = re.compile(_NOT_FINITE.pattern + rb"|(-?\d[\d.eE+-]*+)")


def loads(data: bytes) -> Any:
    """Parse JSON nested at most 1,024 deep, with NaN and Infinity as Python writes them.

    NaN becomes null. An infinity becomes text, so that its row and column can be named later.
    """
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(data)
    for pattern in (_NOT_FINITE, _NOT_FINITE_OR_HUGE):
        try:
            return orjson.loads(pattern.sub(_make_legal, data.removeprefix(BOM_UTF8)))
        except orjson.JSONDecodeError as error:
            why = str(error)
        if "infinity" not in why:
            break
    raise DataError(f"not valid JSON: {why}")


def _make_legal(match: re.Match[bytes]) -> bytes:
    if match[0] == b"NaN":
        return b"null"
    with suppress(ValueError):
        if match.lastindex and np.isinf(float(match[0])):
            return b'"Infinity"'
    return match[0]


def read_json(data: bytes) -> dict[str, Any]:
    """The body's keys. A long matrix of plain numbers under `points` comes as an array."""
    if len(data) > _BULK_BYTES and (document := _read_bulk(data)):
        return document
    try:
        parsed = loads(data)
    except DataError as error:
        others = ", ".join(kind for kind in MEDIA_TYPES if kind != JSON)
        raise DataError(f"{error}. For a file, set Content-Type to one of {others}") from None
    return parsed if type(parsed) is dict else {"points": parsed}


def _read_bulk(data: bytes) -> dict[str, Any] | None:
    if data.count(b"{", 0, _BULK_BYTES) > 1:  # records, most likely
        return None
    with suppress(ValueError, TypeError, LookupError, RuntimeError, AttributeError):
        document: Any = simdjson.Parser().parse(data)
        rows = document["points"]
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        (width,) = set(map(len, rows))
        others = {key: orjson.loads(_source(document[key])) for key in document if key != "points"}
        # The buffer is flattened at any depth: only the count of brackets shows a nested cell.
        brackets = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("["))
        lists = 1 + len(rows) + sum(type(value) is list for value in others.values())
        if brackets == lists and len(document) == len(others) + 1:
            return {"points": numbers.reshape(len(rows), width), **others}
    return None


def _source(value: Any) -> Any:
    return value.mini if hasattr(value, "mini") else orjson.dumps(value)


def read_lines(data: bytes, limits: Limits) -> list[Any]:
    """The value on each line of JSON Lines. A file that is one array of records passes too."""
    data = data.removeprefix(BOM_UTF8)
    if re.match(rb"\s*\[\s*\{", data):
        return list(loads(data))
    rows: list[Any] = []
    for line in re.finditer(rb"\S[^\r\n]*", data):
        limits.check_shape(len(rows) + 1, 0)
        try:
            rows.append(loads(line[0]))
        except DataError as error:
            raise DataError(f"row {len(rows)}: {error}", len(rows)) from None
    return rows


def plain_matrix(rows: list[Any], features: tuple[str, ...]) -> Floats | None:
    """The rows as a matrix, if each is an array or a record of just the numbers expected."""
    cells: list[Any] = []
    width = len(features)
    try:
        pick = itemgetter(*features) if type(rows[0]) is dict else None
        for row in rows:
            if pick and width > 1:
                cells += pick(row)
            elif pick:
                cells.append(pick(row))
            elif type(row) is list and len(row) == width:
                cells += row
            else:
                return None
    except (LookupError, TypeError):
        return None
    if NUMBER_TYPES.issuperset(map(type, cells)):
        return np.array(cells, np.float64).reshape(-1, width)
    return None


def plain_csv(data: bytes, features: tuple[str, ...]) -> Floats | None:
    """Likewise for a short CSV under the model's own header: in brackets, its lines are JSON."""
    if len(data) > _SHORT_CSV_BYTES or b"[" in data:
        return None
    header, _, body = data.strip().partition(b"\n")
    if header.rstrip() != ",".join(features).encode():
        return None
    document = b'{"points":[[%s]]}' % body.replace(b"\n", b"],[")
    points: Floats | None = (_read_bulk(document) or {}).get("points")
    return points if points is not None and points.shape[1] == len(features) else None


class ListTable:
    """Rows as Python lists or dicts, whose cells may be anything."""

    def __init__(
        self, rows: list[Any], expected: Sequence[str] | None, decimal: str | None
    ) -> None:
        """`expected` names the cells that each list should have, if that is known."""
        self.rows, self.decimal = rows, decimal
        self.bare = type(rows[0]) is list
        expected = expected or default_names(len(rows[0]) or 1)
        for at, row in enumerate(rows):
            if type(row) is not type(rows[0]):
                raise DataError(f"row {at} is not an {'array' if self.bare else 'object'}", at)
            if self.bare and len(row) != len(expected):
                raise ragged(at, len(row), expected)
        self.names: Sequence[str] | None = None if self.bare else [*dict.fromkeys(chain(*rows))]
        self.width = len(expected if self.names is None else self.names)

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        if self.names and len(wanted) * len(self.rows) > 100 * sum(map(len, self.rows)):
            raise DataError("the records have few keys in common; send null for a missing value")
        for at in wanted:
            if self.names is None:
                cells = [row[at] for row in self.rows]
            else:
                cells = [row.get(self.names[at], ABSENT) for row in self.rows]
            yield Column(names[at], cells, self.decimal)
