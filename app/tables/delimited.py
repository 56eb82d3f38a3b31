"""CSV files, read by Polars and checked for what it lets pass."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from app.tables.cells import ragged
from app.tables.columns import Column
from app.tables.dialect import NOT_UTF8, Dialect
from app.tables.frames import ENGINE_ERRORS, SeriesColumn
from app.tables.options import Limits
from gmm.errors import DataError

_ZLIB_MAGIC = (b"x^", b"x\x01")  # Polars would try to unpack text that begins so
_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\b", re.I)


class CsvTable:
    bare = False

    def __init__(self, data: bytes, dialect: Dialect, limits: Limits) -> None:
        self.data, self.dialect, self.limits = data, dialect, limits
        self.names: Sequence[str] | None = dialect.names
        self.width = len(dialect.names) if dialect.names else dialect.width
        limits.check_shape(0, dialect.width)

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        floats = {at: gap for at, gap in self.dialect.plain.items() if at not in verbatim}
        frame = self._frame(names, floats)
        if self._ends_in_totals(frame):
            frame = frame.head(-1)
        # In one chunk and without nulls, NumPy needs no copy of a column.
        frame = frame.with_columns(frame.select(pl.col(pl.Float64)).rechunk().fill_null(np.nan))
        for at in wanted:
            yield SeriesColumn(names[at], frame[str(at)], self.dialect.decimal)

    def _frame(self, names: Sequence[str], floats: dict[int, str]) -> pl.DataFrame:
        """Read the fastest way that works: with typed columns, as text, or tidied line by line."""
        data, dialect = self.data, self.dialect
        if dialect.decimal == "," and b"." in data:
            floats = {}  # Polars would take 1.234 for a fraction
        if not (dialect.untidy or data[:2] in _ZLIB_MAGIC):
            for typed in [floats, {}] if floats else [floats]:
                with suppress(*ENGINE_ERRORS):
                    frame = self._read(data, dialect.skip_lines, typed)
                    filled = _drop_blank_rows(frame)
                    if filled.height < frame.height and any(typed.values()):
                        continue  # "NA,NA" is a row, and only its text tells it from a blank one
                    if self._is_rectangular(filled, frame.height):
                        return filled
                    break
        return self._read(self._tidy(names), 1, {})

    def _read(self, data: bytes, skip_lines: int, floats: dict[int, str]) -> pl.DataFrame:
        types = (pl.Float64 if at in floats else pl.String for at in range(self.dialect.width))
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=self.dialect.delimiter,
            skip_lines=skip_lines,
            schema={str(at): dtype for at, dtype in enumerate(types)},
            null_values={str(at): gap for at, gap in floats.items() if gap} or None,
            decimal_comma=bool(floats) and self.dialect.decimal == ",",
            n_rows=self.limits.max_rows + 1 if len(self.data) > self.limits.max_rows else None,
        )
        self.limits.check_shape(frame.height, 0)
        return frame

    def _is_rectangular(self, frame: pl.DataFrame, n_lines: int) -> bool:
        """Polars fills a short row with nulls, which would pass for missing values."""
        if any(series.count() for series in frame.get_columns()[self.width :]):
            return False
        if not frame.to_series(self.width - 1).has_nulls():
            return True
        line, delimiter, quotes = pl.first(), self.dialect.delimiter, b'"' in self.data
        if not quotes and self._count_delimiters() == n_lines * (self.dialect.width - 1):
            return True
        unquoted = line.str.replace_all('"[^"]*"', "") if quotes else line
        full = unquoted.str.count_matches(delimiter, literal=True) >= self.width - 1
        blank = line.str.strip_chars(f'{delimiter} \t"') == ""
        lines = pl.scan_lines(self.data).slice(self.dialect.skip_lines)
        return bool(lines.select((full | blank).all()).collect().item())

    def _count_delimiters(self) -> int:
        start = 0
        for _ in range(self.dialect.skip_lines):
            start = self.data.find(b"\n", start) + 1
        body = np.frombuffer(self.data, np.uint8)[start:]
        blocks = np.array_split(body, len(body) // 2**18 + 1)
        return sum(int(np.count_nonzero(x == ord(self.dialect.delimiter))) for x in blocks)

    def _tidy(self, names: Sequence[str]) -> bytes:
        """The rows in strict form, after one line to skip. Names the row that cannot be read."""
        delimiter, padding = self.dialect.delimiter, [""] * (self.dialect.width - self.width)
        source = io.TextIOWrapper(io.BytesIO(self.data), "utf-8-sig", newline="")
        target = io.TextIOWrapper(tidy := io.BytesIO(), "utf-8", newline="")
        writer = csv.writer(target, delimiter=delimiter)
        writer.writerow("")
        row = 0
        try:
            for _ in range(self.dialect.skip_lines):
                source.readline()
            for cells in csv.reader(
                source, delimiter=delimiter, skipinitialspace=True, strict=True
            ):
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) < self.width or any(map(str.strip, cells[self.width :])):
                    raise ragged(row, len(cells), names)
                writer.writerow(cells[: self.width] + padding)
                row += 1
                self.limits.check_shape(row, 0)
        except UnicodeDecodeError:
            raise DataError(NOT_UTF8) from None
        except csv.Error as error:
            raise DataError(f"row {row} has a quote that is out of place: {error}", row) from None
        target.flush()
        return tidy.getvalue()

    def _ends_in_totals(self, frame: pl.DataFrame) -> bool:
        """Whether the last row is labelled as a total, and does add up a column."""
        if frame.height < 3 or not any(_TOTAL.match(str(cell)) for cell in frame.row(-1)):
            return False
        for series in frame:
            with suppress(DataError):
                numbers = SeriesColumn("", series, self.dialect.decimal).numbers
                if abs(np.nansum(numbers[:-1]) - numbers[-1]) < 1e-4 * abs(numbers[-1]):
                    return True
        return False


def _drop_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if any(series.dtype != pl.String and not series.has_nulls() for series in frame):
        return frame
    blank = pl.repeat(True, frame.height, eager=True)
    for series in sorted(frame, key=lambda series: series.dtype == pl.String):  # cheapest first
        text = series.dtype == pl.String
        blank &= (series.str.strip_chars() == "").fill_null(True) if text else series.is_null()
        if not blank.any():
            return frame
    return frame.filter(~blank)
