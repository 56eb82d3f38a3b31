"""Columns that Polars holds, and Parquet. Importing this module loads Polars."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from app.tables.cells import GAPS
from app.tables.columns import Column, Floats, Indices
from app.tables.options import Limits
from gmm.errors import DataError

ENGINE_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class SeriesColumn(Column):
    """A series of numbers or of text. Only its unusual or distinct cells become Python objects."""

    cells: pl.Series

    def is_numeric(self) -> bool:
        return self.cells.dtype.is_numeric()

    def to_list(self) -> list[Any]:
        return self.cells.to_list()

    @cached_property
    def n_distinct(self) -> int:
        """An estimate, where most of very many cells differ: exact counting would take long."""
        rough: Any = self.cells.approx_n_unique()
        return int(rough) if rough > max(10_000, len(self) / 2) else self.cells.n_unique()

    def _plain_numbers(self) -> tuple[Floats, Iterable[tuple[int, Any]]]:
        if self.is_numeric():
            return self.cells.cast(pl.Float64).to_numpy(), ()
        text = pl.first().str.strip_chars()
        if self.decimal == ",":
            pointless = text.str.replace(".", "?", literal=True)  # left for a closer look
            text = pointless.str.replace(",", ".", literal=True)
        values = self.cells.to_frame().lazy().select(text.cast(pl.Float64, strict=False)).collect()
        numbers = values.to_series()
        rows = (numbers.is_null() & ~self.cells.is_in(GAPS)).arg_true()
        return numbers.to_numpy(writable=True), zip(rows, self.cells.gather(rows), strict=True)

    def _distinct(self) -> tuple[Iterable[tuple[int, Any]], Indices]:
        rows = self.cells.arg_unique()
        distinct = self.cells.gather(rows)
        positions = self.cells.replace_strict(distinct, np.arange(len(distinct)))
        return zip(rows, distinct, strict=True), positions.to_numpy()


def to_column(name: str, series: pl.Series, decimal: str | None) -> Column:
    """Any series as numbers or as the text that a CSV would hold, so that both read alike."""
    if series.dtype == pl.Duration:
        series = series.dt.total_seconds(fractional=True)
    elif series.dtype.is_decimal():
        series, decimal = series.cast(pl.String), "."
    elif not series.dtype.is_numeric():
        series = series.cast(pl.String)
    return SeriesColumn(name, series, decimal)


class ParquetTable:
    bare = False

    def __init__(self, data: bytes | pl.DataFrame, decimal: str | None, limits: Limits) -> None:
        self.decimal, self.limits = decimal, limits
        with _parquet_faults():
            self.frame = pl.scan_parquet(data) if isinstance(data, bytes) else data.lazy()
            self.types = self.frame.collect_schema()
            self.n_rows: int = self.frame.select(pl.len()).collect().item()
        self.names: Sequence[str] | None = self.types.names()
        self.width = len(self.types)
        limits.check_shape(self.n_rows, self.width)

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        self.limits.check_bytes(8 * self.n_rows * len(wanted))
        types = self.types.dtypes()
        flat = {at for at in wanted if not types[at].is_nested() and types[at] != pl.Binary}
        with _parquet_faults():
            frame = self.frame.select(pl.nth(at).alias(str(at)) for at in flat).collect()
            for at in wanted:
                if at in flat:
                    yield to_column(names[at], frame[str(at)], self.decimal)
                else:  # never read: its type stands for each cell
                    yield Column(names[at], [types[at]] * self.n_rows)


@contextmanager
def _parquet_faults() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        why = str(error).partition("\n")[0]
        raise DataError(f"the body is not a usable Parquet file: {why}") from None
