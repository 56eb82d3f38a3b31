"""JSON and JSON Lines: rows as arrays or as records.

orjson reads every document. A long run of rows that are all alike is scanned in place first, and
cut out: as Python objects they would take thirty times their size, and three times as long.
"""

import re
import secrets
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import orjson

from app.costs import spend
from app.tables import scan
from app.tables.options import Limits
from app.tables.table import ScannedTable, Table, list_skipped
from app.tables.text import PIECE_BYTES, check_utf8
from gmm.arrays import Floats
from gmm.data.cells import ABSENT
from gmm.data.table import Column
from gmm.errors import DataError

SHORT_BYTES = 8192  # below this, Python's objects cost less than setting up a scan
_SHORT_LIST = 256  # bytes, likewise for one of the lists in a long document
_FEWEST_KEYS = 0.01  # per cell; sparser records would make a huge table of a small body
_TOKEN = secrets.token_hex(16)  # stands for rows that were cut out
# Strings, to pass over them; then Python's words, and numbers that may be too large for a float.
_NOT_FINITE = re.compile(
    rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity'
    rb"|(?<![\w.+-])-?(?:[\d.]{200}[\d.eE+-]*+|[\d.]++[eE]\+?\d{3,}))"
)
_OPENING = re.compile(rb"\s{0,99}:\s{0,99}\[")
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,99}\[")
_LINE, _FEW_BLANKS = re.compile(rb"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?"), re.compile(rb"\s{0,99}")
_RECORDS = re.compile(rb"\s*\[\s*\{")
_LIMITS = Limits()


def loads(data: bytes) -> Any:
    """Parse JSON nested at most 1,024 deep, with NaN and Infinity as Python writes them.

    NaN becomes null. An infinity becomes text, so that its row and column can be named later.
    """
    size = len(data)
    if size < SHORT_BYTES:
        spend(50 * size, 1e-8 * size)
    else:  # a value takes up to 80 bytes, and a list or an object twice that again
        array = np.frombuffer(data, np.uint8)
        values, *nests = (scan.count(array, 0, size, code, -1) for code in b",[{")
        nbytes = 16 * size + 80 * values + 200 * sum(nests)
        spend(nbytes, 1e-9 * nbytes)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        spend(60 * size, 3e-7 * size)
    try:
        return orjson.loads(_NOT_FINITE.sub(_make_legal, data.removeprefix(BOM_UTF8)))
    except orjson.JSONDecodeError as error:
        remedy = "; for other text, set the option encoding" if "UTF-8" in str(error) else ""
        raise DataError(f"not valid JSON: {error}{remedy}") from None


def loads_with_arrays(data: bytes, key: str) -> Any:
    """As `loads`, but each long list of plain numbers under `key` comes as an array."""
    if len(data) < SHORT_BYTES:
        return loads(data)
    arrays, parts, done, end = dict[str, Floats](), list[bytes](), 0, 0
    while start := _list_under(data, key, end):
        end = _find(data, b'"', start)  # which no list of numbers holds
        table = JsonTable.of_list(data, start, end, _LIMITS) if end - start > _SHORT_LIST else None
        if table and table.bare and not np.count_nonzero(abs(table.numbers) >= 2**53):
            token = f"{_TOKEN}{len(arrays)}"
            arrays[token] = table.numbers[0] if table.flat else table.numbers.T
            parts += data[done : start - 1], orjson.dumps(token)
            done = table.end + 1
    places = [document := loads(b"".join([*parts, data[done:]]))]
    while arrays and places:
        if isinstance(place := places.pop(), dict):
            if type(value := place.get(key)) is str and value in arrays:
                place[key] = arrays.pop(value)
            places += place.values()
        elif isinstance(place, list):
            places += (item for item in place if isinstance(item, dict | list))
    return document


def read_json(data: bytes, limits: Limits) -> dict[str, Any]:
    """The body's keys, of which `points` may be a table already. A lone list is the points."""
    if len(data) >= SHORT_BYTES:
        check_utf8(data, len(data))
        lone = _ARRAY.match(data)
        start = lone.end() if lone else _list_under(data, "points", 0)
        if start and (table := JsonTable.of_list(data, start, len(data), limits)):
            with suppress(DataError):  # only the whole document tells the error's place
                rest = loads(data[: start - 1] + orjson.dumps(_TOKEN) + data[table.end + 1 :])
                rest = {"points": rest} if lone else rest
                if type(rest) is dict and rest.get("points") == _TOKEN:
                    return rest | {"points": table}
    document = loads(data)
    return document if type(document) is dict else {"points": document}


def read_lines(data: bytes, limits: Limits) -> Any:
    """The rows of JSON Lines. A file that is one array of records passes too."""
    start = len(BOM_UTF8) * data.startswith(BOM_UTF8)
    if _RECORDS.match(data, start, SHORT_BYTES):
        return read_json(data, limits)["points"]
    if len(data) >= SHORT_BYTES:
        check_utf8(data, len(data))
        table = JsonTable.scan(data, start, len(data), limits, lines=True)
        if table and not table.flat and (rest := _FEW_BLANKS.fullmatch(data, table.end)):
            n_rows, n_lines = table.n_rows, table.n_rows + len(rest[0].splitlines()[1:])
            table.lines = range(1, n_rows + 1)
            table.skipped = list_skipped((x + 1, "blank line") for x in range(n_rows, n_lines))
            return table
    n_lines = scan.count_lines(np.frombuffer(data, np.uint8), start)
    limits.check_shape(n_lines - 1, 0)
    spend(200 * n_lines + 4 * len(data), 2e-6 * n_lines + 1e-8 * len(data))
    rows = Lines()
    for line, found in enumerate(_LINE.finditer(data, start), 1):
        if not found[1].strip():
            rows.blanks.append(line)
            continue
        rows.lines.append(line)
        try:
            rows.append(loads(found[1]))
        except DataError as error:
            rows.faults[len(rows)] = str(error).replace("line 1 column", "column")
            rows.append(None)
    return rows


class Lines(list[Any]):
    """The values of JSON Lines, with the line of each, the blank lines, and errors by row."""

    def __init__(self) -> None:
        self.lines: list[int] = []
        self.blanks: list[int] = []
        self.faults: dict[int, str] = {}


class JsonTable(ScannedTable):
    """Rows that are all alike, scanned in place."""

    decimal: str | None = None
    flat: bool  # each row is a lone value
    end: int  # the byte after the last row

    @staticmethod
    def decode(cell: bytes) -> Any:
        try:
            return loads(cell)
        except DataError:
            raise DataError(f"not valid JSON: {cell[:40].decode(errors='replace')!r}") from None

    @classmethod
    def scan(
        cls, data: bytes, start: int, end: int, limits: Limits, lines: bool = False
    ) -> "JsonTable | None":
        """The rows from `start` on, if they are all alike."""
        array, keys = np.frombuffer(data, np.uint8), np.empty((limits.max_columns, 2), np.int64)
        spend(0, 2e-9 * (end - start))
        first = cls(array, limits.max_columns, 1)
        _, width, _ = scan.json_rows(array, start, end, lines, first.numbers, first.spans, keys)
        if not width:
            return None
        opener = data[start : first.spans[0, 0, 0]].strip()[:1]
        room = scan.count(array, start, end, ord(opener or b","), -1) + 1
        table = cls(array, width, min(room, (end - start) // (2 * width) + 1, limits.max_rows + 1))
        n, _, table.end = scan.json_rows(array, start, end, lines, table.numbers, table.spans, keys)
        limits.check_shape(n, 0)
        table.keep(slice(n))
        table.flat, table.bare = not opener, opener != b"{"
        if not table.bare:
            names = cls.decode(b"[%s]" % b",".join(data[a:b] for a, b in keys[:width].tolist()))
            if type(names) is not list or len({x for x in names if type(x) is str}) != width:
                return None
            table.names = tuple(names)
        return table if n else None

    @classmethod
    def of_list(cls, data: bytes, start: int, end: int, limits: Limits) -> "JsonTable | None":
        """As `scan`, for the whole of a list whose items begin at `start`."""
        table = cls.scan(data, start, end, limits)
        return table if table and data[table.end : table.end + 1] == b"]" else None


class ListTable(Table):
    """Rows as Python lists or dicts, whose cells may be anything."""

    def __init__(
        self, rows: list[Any], expected: Sequence[str] | None, decimal: str | None, one_row: bool
    ) -> None:
        """`expected` names the cells of a list. Lone values are `one_row`, or else a row each."""
        self.decimal, broken = decimal, dict[int, int | str]()
        if isinstance(rows, Lines):
            self.lines, broken = rows.lines, {**rows.faults}
            self.skipped = list_skipped((line, "blank line") for line in rows.blanks)
        spend(200 * len(rows), 4e-7 * len(rows))
        first: Any = next((row for row in rows if type(row) in (list, dict)), None)
        if first is None:
            rows = [rows] if one_row and self.lines is None else [[cell] for cell in rows]
            first = rows[0]
        self.bare, width = type(first) is list, len(expected or first) or 1
        for at, row in enumerate(rows):
            if type(row) is not type(first):
                broken.setdefault(at, f"the row is not an {'array' if self.bare else 'object'}")
            elif self.bare and len(row) != width:
                broken[at] = len(row)
        self.broken, self.n_rows = dict(sorted(broken.items())), len(rows)
        self.rows = [None if at in broken else row for at, row in enumerate(rows)]
        if not self.bare:
            self.names = tuple(dict.fromkeys(chain.from_iterable(filter(None, self.rows))))
        self.width = width if self.names is None else len(self.names)

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        n_cells = len(wanted) * self.n_rows
        if self.names and _FEWEST_KEYS * n_cells > sum(map(len, filter(None, self.rows))):
            raise DataError("the records have few keys in common; send null for a missing value")
        spend(8 * n_cells, 1e-7 * n_cells)
        return [Column(name, list(self._cells(at)), self.decimal) for at, name in wanted.items()]

    def _cells(self, at: int) -> Iterator[Any]:
        if self.names is None:
            return (row and row[at] for row in self.rows)
        key = self.names[at]
        return (None if row is None else row.get(key, ABSENT) for row in self.rows)


def _list_under(data: bytes, key: str, start: int) -> int | None:
    """Where the items of the next list under `key` begin."""
    name = orjson.dumps(key)
    while (start := _find(data, name, start) + len(name)) < len(data):
        spend(0, 2e-6)
        if opening := _OPENING.match(data, start):
            return opening.end()
    return None


def _find(data: bytes, text: bytes, start: int) -> int:
    """The place of `text`, or the end of `data`. `bytes.find` holds the GIL, so it gets pieces."""
    for piece in range(start, len(data), PIECE_BYTES):
        if (at := data.find(text, piece, piece + PIECE_BYTES + len(text))) >= 0:
            return at
    return len(data)


def _make_legal(match: re.Match[bytes]) -> bytes:
    if match[0] == b"NaN":
        return b"null"
    with suppress(ValueError):
        if match.lastindex and np.isinf(float(match[0])):
            return b'"Infinity"'
    return match[0]
