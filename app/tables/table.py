"""The one shape that every format is read into."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from app.costs import spend
from app.errors import TooLargeError
from gmm.arrays import Array, Floats
from gmm.data.table import Column
from gmm.data.texts import Texts
from gmm.errors import DataError

MOST_SKIPPED = 10_000  # lines that are listed one by one
_MAX_SCANNED_BYTES = 2**32 - 2  # a span is two 32-bit numbers


class Skipped(TypedDict):
    line: int
    reason: str


class Table:
    """Rows in some format. Columns are read on demand, once their use is known."""

    names: tuple[str, ...] | None = None  # None: the columns are known by position alone
    width: int
    n_rows: int
    bare = False  # an array, whose every column is meant as a feature
    skipped: Sequence[Skipped] = ()
    broken: Mapping[int, int | str] = {}  # by row, its wrong number of cells or another fault
    lines: Sequence[int] | Array | None = None  # of each row, in a text file

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        """The columns at these positions, under these names. Those in `exact` keep every digit."""
        raise NotImplementedError

    def plain_numbers(self, positions: Sequence[int]) -> Floats | None:
        """A new matrix of these columns, with infinity for any cell that is no plain number."""
        return None

    def faults(self, names: Sequence[str]) -> Iterator[tuple[int, str | None, str]]:
        """The row, the column and the cause, for each row that is broken as a whole."""
        for row, fault in self.broken.items():
            yield (row, None, fault) if isinstance(fault, str) else (row, *ragged(fault, names))

    def refuse_broken(self, names: Sequence[str]) -> None:
        for row, column, why in self.faults(names):
            raise DataError.at(row, column, why)

    def line(self, row: int) -> int | None:
        return None if self.lines is None or row >= len(self.lines) else int(self.lines[row])

    def located(self, error: DataError, first_row: int = 0) -> DataError:
        """The error with its line, and its row in a file where ours start at `first_row`."""
        if error.row is None or error.line:
            return error
        return error.moved(first_row + error.row, self.line(error.row))


class ScannedTable(Table):
    """Cells that stay in their text, with the `numbers` and `spans` that `scan` fills."""

    decimal: str | None
    decode: Callable[[bytes], Any]

    def __init__(self, data: Array, width: int, room: int) -> None:
        if len(data) > _MAX_SCANNED_BYTES:
            raise TooLargeError("the text is larger than 4 GiB; train from a source")
        spend(room * (16 * width + 40), 1.5e-8 * room * width)
        self.data, self.width = data, width
        self.numbers, self.spans = (
            np.empty((width, room)),
            np.empty((room, width, 2), np.uint32),
        )

    def keep(self, rows: Array | slice) -> None:
        self.numbers, self.spans = self.numbers[:, rows], self.spans[rows]
        self.n_rows = len(self.spans)

    def texts(self, at: int) -> Texts:
        starts, ends = self.spans[:, at].T
        return Texts(self.data, starts, ends, type(self).decode, self.numbers[at])

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [Column(name, self.texts(at), self.decimal) for at, name in wanted.items()]

    def plain_numbers(self, positions: Sequence[int]) -> Floats:
        everything = positions == range(self.width)
        return self.numbers.T.copy() if everything else self.numbers.T.take(positions, axis=1)


def ragged(n_cells: int, names: Sequence[str]) -> tuple[str, str]:
    """The column at fault, and why, for a row that has `n_cells` cells for the columns `names`."""
    counts = f"expected {len(names)} cells, found {n_cells}"
    if n_cells < len(names):
        return names[n_cells], f"the row ends before this column; {counts}"
    return names[-1], f"the row goes on after this last column; {counts}"


def list_skipped(skipped: Iterable[tuple[int, str]]) -> list[Skipped]:
    """Skipped lines, each with its reason, in the order of the file."""
    found = list(islice(skipped, MOST_SKIPPED + 1))
    more = found[MOST_SKIPPED:]
    found[MOST_SKIPPED:] = [(line, f"{why}; more such lines are not listed") for line, why in more]
    return [{"line": int(line), "reason": reason} for line, reason in sorted(found)]
