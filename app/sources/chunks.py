"""Files in chunks: the stretches that one task reads, a batch of bounded size at a time."""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from typing import IO, Any, TypeVar, cast

from app.sources.entries import Entry
from app.tables import media, parquet, text
from app.tables.csv_table import CsvTable
from app.tables.dialect import SAMPLE_BYTES, Dialect, sniff
from app.tables.options import Limits, TableOptions
from app.tables.table import Skipped, Table
from app.tables.training import distinct_names
from gmm.data.names import locate
from gmm.data.table import Column
from gmm.errors import DataError

T = TypeVar("T")
Batches = Iterator[tuple[Table, list[Column]]]

BLOCK_BYTES = 2**24  # of CSV


@dataclass(frozen=True)
class Chunk(ABC):
    file: Entry
    names: tuple[str, ...]  # of the file's columns
    options: TableOptions
    limits: Limits
    first_row: int  # in the file
    n_rows: int

    @abstractmethod
    def batches(self, wanted: Mapping[int, str], exact: Collection[int]) -> Batches:
        """As `Table.columns`, for one run of rows after another, each with its table."""

    def map(
        self, work: Callable[[dict[str, Column]], T], names: Sequence[str], exact: Collection[str]
    ) -> Iterator[T]:
        """`work` of each batch of these columns. A fault is told by its place in the file."""
        first_row = self.first_row
        with naming(self.file):
            wanted = dict(zip(locate(names, self.names), names, strict=True))
            for table, columns in self.batches(
                wanted, [at for at in wanted if wanted[at] in exact]
            ):
                try:
                    table.refuse_broken(self.names)
                    if len(columns[0]):
                        yield work(dict(zip(names, columns, strict=True)))
                except DataError as error:
                    raise table.located(error, first_row) from None
                first_row += len(columns[0])

    def has(self, name: str) -> bool:
        with suppress(DataError):
            return name in self.names or bool(locate(name, self.names))
        return False


@dataclass(frozen=True)
class CsvChunk(Chunk):
    dialect: Dialect
    start: tuple[int, int] | None  # the byte and line of one block; None for the whole file

    def batches(self, wanted: Mapping[int, str], exact: Collection[int]) -> Batches:
        start, line = self.start or (0, 1)
        with self.file.open() as stream:
            pieces, _ = _text(stream, self.options, start)
            blocks = _blocks(pieces, self.dialect, self.limits, line)
            for table in islice(blocks, 1 if self.start else None):
                yield table, table.columns(wanted)


@dataclass(frozen=True)
class ParquetChunk(Chunk):
    groups: range
    nbytes: int  # once decoded

    def batches(self, wanted: Mapping[int, str], exact: Collection[int]) -> Batches:
        size = self.n_rows // max(1, round(self.nbytes / parquet.BATCH_BYTES)) + 1
        with self.file.open() as stream:
            footer, decimal = _parquet(self.file, self.limits).footer, self.options.decimal
            table = parquet.ParquetTable(stream, decimal, self.limits, self.groups, footer)
            yield from ((table, columns) for columns in table.batches(wanted, exact, size))


def split(file: Entry, options: TableOptions, limits: Limits) -> tuple[list[Chunk], list[Skipped]]:
    """A file's chunks, and the lines that they pass over."""
    with naming(file), file.open() as stream:
        if stream.read(4) == b"PAR1":
            return list(_split_parquet(file, options, limits)), []
        pieces, seekable = _text(stream, options)
        first = next(pieces, b"")
        dialect = sniff(first[:SAMPLE_BYTES], options, options.features or ())
        chunks: list[Chunk] = []
        skipped: list[Skipped] = []
        start, line, row = 0, 1, 0
        for table in _blocks(chain([first], pieces), dialect, limits, line):
            about = file, distinct_names(table, options), options, limits
            chunks.append(CsvChunk(*about, row, table.n_rows, dialect, (start, line)))
            skipped += ({**x, "reason": f"{x['reason']} in {file.name}"} for x in table.skipped)
            start, line, row = start + table.end, table.next_line, row + table.n_rows
        return chunks if seekable else [CsvChunk(*about, 0, row, dialect, None)], skipped


@contextmanager
def naming(file: Entry) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(
            f"file {file.name!r}: {error}", error.row, error.column, error.line
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        why = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"file {file.name!r} cannot be read: {why}") from None


def _text(stream: IO[bytes], options: TableOptions, start: int = 0) -> tuple[Iterator[bytes], bool]:
    """The file's UTF-8 in pieces, and whether reading can begin at any `start`."""
    stream.seek(0)
    packed = stream.read(len(media.GZIP_MAGIC)) == media.GZIP_MAGIC
    stream.seek(start)
    if packed:
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if not text.is_utf8(options.encoding):
        return text.transcoded(stream, options.encoding), False
    return iter(partial(stream.read, BLOCK_BYTES), b""), not packed


def _blocks(
    pieces: Iterator[bytes], dialect: Dialect, limits: Limits, line: int
) -> Iterator[CsvTable]:
    """Each table is what the next `BLOCK_BYTES` hold of whole rows."""
    data, last = b"", False
    while not last:
        while len(data) < BLOCK_BYTES and (piece := next(pieces, b"")):
            data += piece
        last = len(data) < BLOCK_BYTES
        table = CsvTable(data[:BLOCK_BYTES], dialect, limits, line, last)
        if not last and table.next_line == line:
            why = f"is longer than {BLOCK_BYTES} bytes, or has a quote that is never closed"
            raise DataError(f"line {line} {why}", line=line)
        yield table
        data, line = data[table.end :], table.next_line


def _split_parquet(file: Entry, options: TableOptions, limits: Limits) -> Iterator[Chunk]:
    """Runs of row groups that fill a batch."""
    table = _parquet(file, limits)
    names, footer = distinct_names(table, options), table.footer
    first = first_row = n_rows = nbytes = 0
    for at in range(footer.num_row_groups):
        group = footer.row_group(at)
        n_rows += group.num_rows
        nbytes += max(group.total_byte_size, 8 * len(names) * group.num_rows)
        if nbytes >= parquet.BATCH_BYTES * 0.75 or at + 1 == footer.num_row_groups:
            groups = range(first, at + 1)
            yield ParquetChunk(file, names, options, limits, first_row, n_rows, groups, nbytes)
            first, first_row, n_rows, nbytes = at + 1, first_row + n_rows, 0, 0


@lru_cache(maxsize=1)  # a large file has a large footer, and many chunks
def _parquet(file: Entry, limits: Limits) -> Any:
    with file.open() as stream:
        return parquet.ParquetTable(stream, None, limits)
