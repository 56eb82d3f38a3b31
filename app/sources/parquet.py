"""A Parquet file in pieces. PyArrow reads them: Polars decodes a row group only as a whole."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from app.sources.files import Entry
from app.sources.pieces import Piece
from app.tables.columns import Column
from app.tables.frames import ParquetTable
from app.tables.options import Limits, TableOptions
from app.tables.training import distinct_names
from gmm.errors import DataError

MAGIC = b"PAR1"
BATCH_BYTES = 2**25


@dataclass(frozen=True)
class ParquetPiece(Piece):
    decimal: str | None
    limits: Limits
    groups: range
    nbytes: int  # once decoded

    def batches(self, wanted: Sequence[int], verbatim: Collection[int]) -> Iterator[list[Column]]:
        n_batches = max(1, round(self.nbytes / BATCH_BYTES))
        with _faults(), self.file.open() as file:
            reader = pq.ParquetFile(
                file,
                metadata=_footer(self.file),
                pre_buffer=n_batches == 1,  # few large reads, as long as they fit
                buffer_size=0 if n_batches == 1 else max(BATCH_BYTES // len(wanted), 2**12),
            )
            all_fields, names = reader.schema_arrow.names, [self.names[at] for at in wanted]
            fields = [all_fields[at] for at in wanted]
            for batch in reader.iter_batches(self.n_rows // n_batches + 1, self.groups, fields):
                table = ParquetTable(pl.DataFrame(batch.select(fields)), self.decimal, self.limits)
                yield list(table.columns(names, range(len(names))))

    def rows_before(self) -> int:
        return sum(_footer(self.file).row_group(at).num_rows for at in range(self.groups.start))


def split(file: Entry, options: TableOptions, limits: Limits) -> list[Piece]:
    """Runs of row groups that fill a batch."""
    with _faults():
        footer = _footer(file)
        empty = pl.DataFrame(pa.Table.from_batches([], footer.schema.to_arrow_schema()))
    names = tuple(distinct_names(ParquetTable(empty, None, limits), options))
    pieces: list[Piece] = []
    first = n_rows = nbytes = 0
    for at in range(footer.num_row_groups):
        group = footer.row_group(at)
        n_rows += group.num_rows
        nbytes += max(group.total_byte_size, 8 * len(names) * group.num_rows)
        if nbytes >= BATCH_BYTES * 0.75 or at + 1 == footer.num_row_groups:
            groups = range(first, at + 1)
            pieces.append(
                ParquetPiece(file, names, n_rows, options.decimal, limits, groups, nbytes)
            )
            first, n_rows, nbytes = at + 1, 0, 0
    return pieces


@lru_cache(maxsize=1)  # a large file has a large footer, and many pieces
def _footer(file: Entry) -> Any:
    with file.open() as stream:
        return pq.read_metadata(stream)


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        why = str(error).partition("\n")[0]
        raise DataError(f"it is not a usable Parquet file: {why}") from None
