"""Tables and their columns: the one shape that every format is read into."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.tables.cells import fault, is_gap, to_label, to_number

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
T = TypeVar("T")

SAMPLE_SIZE = 500
NUMBER_TYPES = frozenset({float, int, type(None)})
_BLOCK_ROWS = 4096


@dataclass
class Column:
    """Cells in a list or a NumPy array. `frames.SeriesColumn` hands the bulk work to Polars."""

    name: str
    cells: Any
    decimal: str | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def is_numeric(self) -> bool:
        """Whether the format itself says that these are numbers."""
        if isinstance(self.cells, np.ndarray):
            return self.cells.dtype.kind in "fiu"
        return NUMBER_TYPES.issuperset(map(type, self.cells))

    def to_list(self) -> list[Any]:
        return self.cells if isinstance(self.cells, list) else list(self.cells.tolist())

    def sample(self) -> list[Any]:
        """Cells that are no gaps, from all over the column."""
        step = len(self) // SAMPLE_SIZE + 1
        cells = [x for x in replace(self, cells=self.cells[::step]).to_list() if not is_gap(x)]
        if step > 1 and len(cells) < SAMPLE_SIZE // 10:  # mostly gaps, so look at every cell
            cells = [cell for cell in self.to_list() if not is_gap(cell)]
        return cells[:: len(cells) // SAMPLE_SIZE + 1]

    @cached_property
    def n_distinct(self) -> int:
        if self.is_numeric():
            return len(np.unique(self.numbers))
        return len(set(map(repr, self.to_list())))

    @cached_property
    def numbers(self) -> Floats:
        """Every cell as a finite number or NaN."""
        values, rest = self._plain_numbers()
        for row, cell in rest:
            values[row] = self._convert(row, to_number, cell, self.decimal)
        if (infinite := np.isinf(values)).any():
            raise fault(int(infinite.argmax()), self.name, "infinity is not a usable number")
        return values

    @cached_property
    def labels(self) -> tuple[list[str], Indices]:
        """The distinct labels, and each cell's position among them."""
        distinct, positions = self._distinct()
        index: dict[str, int] = {}
        merged = [index.setdefault(self._convert(r, to_label, c), len(index)) for r, c in distinct]
        return list(index), np.array(merged, np.intp)[positions]

    def _plain_numbers(self) -> tuple[Floats, Iterable[tuple[int, Any]]]:
        """The numbers that convert in bulk, and by row the cells that need a closer look."""
        if self.is_numeric():
            return np.asarray(self.cells, np.float64), ()
        return np.empty(len(self)), enumerate(self.to_list())

    def _distinct(self) -> tuple[Iterable[tuple[int, Any]], Indices]:
        """Each distinct cell with its first row, and each cell's position among them."""
        first: dict[str, tuple[int, int, Any]] = {}
        cells = enumerate(self.to_list())
        positions = [first.setdefault(repr(c), (len(first), row, c))[0] for row, c in cells]
        return [found[1:] for found in first.values()], np.array(positions, np.intp)

    def _convert(self, row: int, convert: Callable[..., T], *arguments: Any) -> T:
        try:
            return convert(*arguments)
        except ValueError as error:
            raise fault(row, self.name, str(error)) from None


class Table(Protocol):
    """Rows in some format. Columns are read on demand, once their use is known."""

    names: Sequence[str] | None  # None: the columns are known by position alone
    width: int
    bare: bool  # an array, whose every column is meant as a feature

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        """The columns at `wanted`, named from `names`. Text at `verbatim` stays as written."""


def default_names(width: int) -> list[str]:
    return [f"x{position}" for position in range(width)]


def stack(columns: Sequence[Floats], order: Literal["C", "F"] = "C") -> Floats:
    """The columns as one matrix, filled in blocks that fit the cache."""
    matrix = np.empty((len(columns[0]), len(columns)), order=order)
    for start in range(0, len(matrix), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        for at, column in enumerate(columns):
            matrix[rows, at] = column[rows]
    return matrix
