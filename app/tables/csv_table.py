"""CSV as a table. Every line is a row, the header, or listed as skipped."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from app.costs import spend
from app.tables import scan
from app.tables.dialect import Dialect
from app.tables.options import Limits
from app.tables.table import ScannedTable, list_skipped
from app.tables.text import check_utf8
from gmm.arrays import Integers
from gmm.data.cells import LONGEST_WORD, is_missing, parse_number
from gmm.data.names import fold_name
from gmm.data.table import Column
from gmm.errors import DataError

_SHORT_ROWS = 1000  # allowed beyond the number of full rows that the bytes could hold
_UNENDED = {
    scan.BAD_QUOTE: "it has a quote that is out of place, or is never closed",
    scan.ENDLESS: "it has far more cells than there are columns",
}
_TOTAL = re.compile(r"((grand )?totals?|sum) ?:?", re.I)


class CsvTable(ScannedTable):
    @staticmethod
    def decode(cell: bytes) -> str | None:
        text = cell.decode().strip(" \t")
        return (text[1:-1].replace('""', '"') if text.startswith('"') else text) or None

    def __init__(
        self, data: bytes, dialect: Dialect, limits: Limits, line: int = 1, last: bool = True
    ) -> None:
        """`data` begins on `line`. Unless it is the `last` of its file, `self.end` says how much of
        it was whole rows, and `self.next_line` where the rest begins."""
        self.names, self.decimal, width = dialect.names, dialect.decimal, dialect.width
        limits.check_shape(0, width)
        spend(0, 2e-9 * len(data))
        whole, skipped = line == 1 and last, list(dialect.skipped if line == 1 else ())
        at, first = (dialect.start, dialect.first_line) if line == 1 else (0, line)
        array, size = np.frombuffer(data, np.uint8), len(data)
        room = min(scan.count_lines(array, at), size // width + _SHORT_ROWS, limits.max_rows + 1)
        super().__init__(array, width, room)
        notes = np.empty((4, room), np.int64)
        marks = ord(dialect.delimiter), ord(self.decimal or ".")
        n, self.end, self.next_line, blanks, ordinary = scan.csv_rows(
            array, at, first, *marks, last, self.numbers, self.spans, notes
        )
        limits.check_shape(n, 0)
        check_utf8(data, self.end, line)
        self.keep(slice(n))
        self._notes, self.lines = notes[:, :n], notes[scan.LINE, :n]
        if ordinary and not (skipped or (whole and self._ends_in_totals(n))):
            return

        runs = self._notes[: scan.N_CELLS, self._notes[scan.BLANKS_BEFORE] > 0].T
        blank = (range(line - n, line) for line, n in chain(runs, [(self.next_line, blanks)]))
        no_rows = dict(self._other_lines(whole, last))
        skipped += ((self.lines[row], reason) for row, reason in no_rows.items())
        self.skipped = list_skipped(chain(skipped, ((x, "blank line") for x in chain(*blank))))
        if no_rows:
            spend(self.numbers.nbytes + self.spans.nbytes)
            self.keep(rows := np.delete(np.arange(n), list(no_rows)))
            self._notes, self.lines = self._notes[:, rows], self.lines[rows]
        self._find_broken(overflowed=n == room and self.end < size)

    def _find_broken(self, overflowed: bool) -> None:
        counts = self._notes[scan.N_CELLS]
        rows = np.flatnonzero(counts != self.width)
        spend(300 * len(rows), 1e-6 * len(rows))
        self.broken = dict(zip(rows.tolist(), counts[rows].tolist(), strict=True))
        if len(rows) and counts[-1] < 0:
            raise self.located(DataError.at(int(rows[-1]), None, _UNENDED[counts[-1]]))
        if len(rows) and overflowed:
            why = f"it has other than {self.width} cells, as have very many more"
            raise self.located(DataError.at(int(rows[0]), None, why))

    def _other_lines(self, whole: bool, last: bool) -> Iterator[tuple[int, str]]:
        """The scanned lines that are no rows after all, each with the reason."""
        content, sound = self._notes[scan.CONTENT], self._notes[scan.N_CELLS] >= 0
        filled = np.flatnonzero((content != scan.EMPTY) | ~sound)
        n = int(filled[-1]) + 1 if len(filled) else 0
        if last:
            spend(300 * (self.n_rows - n), 1e-6 * (self.n_rows - n))
            yield from ((row, "empty row at the end") for row in range(n, self.n_rows))
        if whole and sound.all() and self._ends_in_totals(n):
            yield n - 1, "totals"
        for row in self._headers(np.flatnonzero((content == scan.TEXT) & sound)):
            yield row, "repeated header"

    def _headers(self, rows: Integers) -> Iterator[int]:
        """Those of these rows of text that repeat the header, as where two files were joined."""
        if not self.names or (self.width == 1 and len(rows) == self.n_rows):
            return
        names = [fold_name(name) for name in self.names]
        for at in range(self.width):
            spend(0, 1e-4 + 1e-6 * len(rows))
            if not len(rows):
                return
            cells = Column("", self.texts(at)[rows])
            rows = rows[cells.map(lambda x: fold_name((x or "")[:LONGEST_WORD]) in names) == 1]
        spend(300 * len(rows), 3e-6 * len(rows) * self.width)
        for row in rows.tolist():
            if (found := [fold_name(cell) for cell in self._cells(row)]) == names:
                yield row
            elif sorted(found) == sorted(names):
                why = "repeats the header in another order; send each file by itself"
                raise DataError(f"line {self.line(row)} {why}", line=self.line(row))

    def _ends_in_totals(self, n: int) -> bool:
        """Whether the last of n rows says just "Total", and all else in it adds up its column."""
        if n < 3 or np.inf not in self.numbers[:, n - 1].tolist():
            return False
        cells = {at: cell for at, cell in enumerate(self._cells(n - 1)) if not is_missing(cell)}
        labels = [at for at, cell in cells.items() if _TOTAL.fullmatch(cell.strip())]
        if len(labels) != 1 or len(cells) < 2:
            return False
        return all(self._adds_up(at, n - 1, cell) for at, cell in cells.items() if at not in labels)

    def _adds_up(self, at: int, n: int, total: str) -> bool:
        mark = self.decimal or "."
        spend(100 * n, 1e-6 * n)
        numbers = Column("", self.texts(at)[:n], self.decimal, faults={}).numbers
        if (expected := parse_number(total, mark)) is None or np.isnan(numbers).all():
            return False
        # The total was rounded to the digits that it shows, and so may each cell have been.
        digits = len(re.findall(r"\d", total.partition(mark)[2]))
        rounding = 0.5 * 10.0**-digits * (1 + np.sqrt(n) * bool(digits))
        with np.errstate(all="ignore"):
            return bool(abs(np.nansum(numbers) - expected) <= rounding + 1e-12 * abs(expected))

    def _cells(self, row: int) -> list[str]:
        spans = self.spans[row].tolist()
        return [self.decode(self.data[start:end].tobytes()) or "" for start, end in spans]
