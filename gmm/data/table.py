"""A table's column, whatever format it came in, and its conversion as a whole."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from typing import Any, Literal, TypeVar

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data import times
from gmm.data.caching import cached_property
from gmm.data.cells import ABSENT, is_missing, parse_number, to_label, to_number
from gmm.data.texts import Texts
from gmm.errors import DataError

T = TypeVar("T")

NUMBER_TYPES = frozenset({float, int, type(None)})
FEW_ROWS = 50  # up to so many are quicker to convert cell by cell than as a column
_SAMPLE_SIZE = 500
_BLOCK_ROWS = 4096


@dataclass
class Column:
    """Ordinary cells convert in bulk. The rest go through `gmm.data.cells`, each value once."""

    name: str
    cells: Any  # a list, a NumPy array or `Texts`
    decimal: str | None = None
    na_values: tuple[str, ...] = ()
    categorical: bool = False  # declared so by its dtype
    utc: bool = False  # its datetime64 cells came with a zone
    faults: dict[int, str] | None = None  # given a dict, bad cells go there and count as missing
    meter: Callable[[int, int], None] | None = None  # gets cells and bytes about to become objects

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of an array's cells; otherwise O."""
        return str(self.cells.dtype.kind) if isinstance(self.cells, np.ndarray) else "O"

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every cell is a plain number, or empty."""
        return self.kind in "fium" or (self.kind == "O" and not np.isinf(self._plain).any())

    def take(self, rows: Array | slice) -> "Column":
        if isinstance(self.cells, list) and not isinstance(rows, slice):
            return replace(self, cells=[self.cells[row] for row in rows])
        return replace(self, cells=self.cells[rows])

    def to_list(self) -> list[Any]:
        if self.meter:
            self.meter(len(self), self.cells.nbytes if isinstance(self.cells, Texts) else 0)
        if self.kind == "M":
            moments, zone = self.cells.astype("M8[us]").tolist(), UTC if self.utc else None
            return [x.replace(tzinfo=zone) if hasattr(x, "hour") else x for x in moments]
        cells = self._plain if self.kind == "m" else self.cells
        return cells if isinstance(cells, list) else list(cells.tolist())

    @cached_property
    def sample(self) -> list[Any]:
        """Cells that are not missing, from all over the column."""
        rows = np.flatnonzero(~np.isnan(self._plain))
        cells = self.take(rows[:: len(rows) // _SAMPLE_SIZE + 1]).values()
        if len(rows) > _SAMPLE_SIZE and sum(not is_missing(x) for x in cells) < _SAMPLE_SIZE / 10:
            distinct, places = self.distinct  # mostly missing, so look at every cell
            rows = np.flatnonzero(~np.array([*map(is_missing, distinct.values())])[places])
            cells = self.take(rows[:: len(rows) // _SAMPLE_SIZE + 1]).values()
        return [cell for cell in cells if cell is not ABSENT and not is_missing(cell)]

    @cached_property
    def distinct(self) -> tuple["Column", Integers]:
        """The distinct cells, and each cell's place among them."""
        if isinstance(self.cells, Texts):
            cells, places = self.cells.factorize()
            return replace(self, cells=cells), places
        if self.kind in "fiubmM":
            values, places = np.unique(self.cells, return_inverse=True)
            return replace(self, cells=values), places
        given = self.to_list()
        # 1, 1.0 and True are equal keys, and a list is none.
        keys = given if {str, type(None)}.issuperset(map(type, given)) else list(map(repr, given))
        found = dict(zip(keys, given, strict=True))
        place = dict(zip(found, range(len(found)), strict=True))
        places = np.fromiter(map(place.__getitem__, keys), np.int64, len(keys))
        return replace(self, cells=list(found.values())), places

    @property
    def n_distinct(self) -> int:
        return len(self.distinct[0])

    @cached_property
    def numbers(self) -> Floats:
        """Every cell as a finite number or NaN. Durations are seconds."""
        numbers = self._completed(self._plain, functools.partial(to_number, decimal=self.decimal))
        return without_sentinels(numbers, self.na_values)

    @cached_property
    def labels(self) -> tuple[list[str], Integers]:
        """The distinct labels, and each cell's place among them."""
        index: dict[str, int] = {}
        places = [index.setdefault(x, len(index)) for x in self._converted(to_label, "")]
        return list(index), np.array(places, np.int64)[self.distinct[1]]

    def counts(self) -> dict[str, int]:
        labels, places = self.labels
        return dict(zip(labels, np.bincount(places).tolist(), strict=True))

    def map(self, convert: Callable[[Any], float]) -> Floats:
        return np.array(self._converted(convert, np.nan), np.float64)[self.distinct[1]]

    def times(self, zone: tzinfo, day_first: bool | None) -> Floats:
        """Every cell as seconds since 1970 UTC. Without `day_first`, the dates must show it."""
        day_first = self.day_first if day_first is None else day_first
        convert = functools.partial(times.to_time, zone=zone, day_first=day_first)

        def attempt(cell: Any) -> float:
            try:
                return convert(cell)
            except ValueError:
                return np.inf

        if self.kind == "M":
            seconds = times.from_timestamps(self.cells, UTC if self.utc else zone)
        elif self._by_quarter_hour:
            seconds = self._by_quarter_hour[0].map(attempt) + self._by_quarter_hour[1]
        else:
            seconds = times.from_numbers(without_sentinels(self._plain, self.na_values))
        return self._completed(seconds, convert)

    @cached_property
    def day_first(self) -> bool | None:
        if self.kind not in "OU" or self.is_numeric:
            return None
        column = self._by_quarter_hour[0] if self._by_quarter_hour else self
        return times.shows_day_first(column.distinct[0].to_list())

    def refuse(self, row: int, why: str) -> None:
        if self.faults is None:
            raise DataError.at(row, self.name, why)
        self.faults.setdefault(row, f"column {self.name!r}: {why}")

    @cached_property
    def _plain(self) -> Floats:
        """The numbers that convert in bulk, with infinity for each cell that does not."""
        if isinstance(self.cells, Texts):
            return self.cells.plain_numbers(self.decimal)
        if self.kind in "fiub":
            return np.asarray(self.cells, np.float64)
        if self.kind == "m":
            return np.asarray(self.cells.astype("m8[us]") / np.timedelta64(1, "s"))
        if self.kind == "O" and NUMBER_TYPES.issuperset(map(type, self.cells)):
            try:
                return np.array(self.cells, np.float64)
            except OverflowError:
                pass
        return np.full(len(self), np.inf)

    @cached_property
    def _by_quarter_hour(self) -> "tuple[Column, Floats] | None":
        """Times in text as `Texts.by_quarter_hour` splits them."""
        if not isinstance(self.cells, Texts) or np.isfinite(self._plain).any():
            return None
        if any(":" in text for text in self.na_values):
            return None
        floored, rest = self.cells.by_quarter_hour()
        return replace(self, cells=floored), rest

    def values(self) -> list[Any]:
        """As `to_list`, with None for the caller's own spellings of a missing cell."""
        cells = self.to_list()
        if not self.na_values:
            return cells
        own = set(self.na_values)
        return [None if type(x) in (str, int, float) and _spelling(x) in own else x for x in cells]

    def _completed(self, values: Floats, convert: Callable[[Any], float]) -> Floats:
        """`values`, with each infinity replaced by what `convert` makes of that cell."""
        if not np.count_nonzero(unread := np.isinf(values)):
            return values
        rows, values = np.flatnonzero(unread), values.copy()
        rest = self if len(rows) == len(self) else self.take(rows)
        values[rows] = np.array(rest._converted(convert, np.nan, rows))[rest.distinct[1]]
        return values

    def _converted(
        self, convert: Callable[[Any], T], missing: T, rows: Integers | None = None
    ) -> list[T]:
        """`convert` of each distinct cell. `rows` says where the cells stand in their table."""
        (distinct, places), results, reasons = self.distinct, [], {}
        for start in range(0, len(distinct), _BLOCK_ROWS):
            for cell in distinct.take(slice(start, start + _BLOCK_ROWS)).values():
                try:
                    results.append(convert(cell))
                except ValueError as error:
                    reasons[len(results)] = str(error)
                    results.append(missing)
            if reasons and self.faults is None:
                break
        faulty = np.flatnonzero(np.isin(places, list(reasons))) if reasons else ()
        if self.meter and self.faults is not None:
            self.meter(2 * len(faulty), 0)
        for at in faulty:
            self.refuse(int(at if rows is None else rows[at]), reasons[places[at]])
        return results


def without_sentinels(numbers: Floats, na_values: Sequence[str]) -> Floats:
    if not na_values:
        return numbers
    sentinels = [x for text in na_values if (x := parse_number(text, ".")) is not None]
    return np.where(np.isin(numbers, sentinels), np.nan, numbers)


def stack(columns: Sequence[Floats], order: Literal["C", "F"] = "C") -> Floats:
    """The columns as one matrix, filled in blocks that fit the cache."""
    matrix = np.empty((len(columns[0]), len(columns)), order=order)
    for start in range(0, len(matrix), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        for at, column in enumerate(columns):
            matrix[rows, at] = column[rows]
    return matrix


def _spelling(cell: str | float) -> str:
    return str(cell) if cell in (np.inf, -np.inf) else to_label(cell)
