"""A CSV file in pieces, cut between rows."""

import gzip
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import IO, NamedTuple, cast

from app.sources.files import Entry
from app.sources.pieces import Piece
from app.tables.columns import Column
from app.tables.delimited import CsvTable
from app.tables.dialect import SAMPLE_BYTES, Dialect, sniff
from app.tables.media import GZIP_MAGIC
from app.tables.options import Limits, TableOptions
from app.tables.training import distinct_names
from gmm.errors import DataError

BLOCK_BYTES = 2**24


class _Block(NamedTuple):
    """A run of whole rows."""

    start: int
    size: int
    lines: int


@dataclass(frozen=True)
class CsvPiece(Piece):
    dialect: Dialect
    limits: Limits
    start: int  # in the unpacked text
    sizes: tuple[int, ...]  # of the blocks from there on

    def batches(self, wanted: Sequence[int], verbatim: Collection[int]) -> Iterator[list[Column]]:
        with _text(self.file) as text:
            text.seek(self.start)
            for size in self.sizes:
                dialect = replace(self.dialect, skip_lines=0) if text.tell() else self.dialect
                table = CsvTable(text.read(size), dialect, self.limits)
                yield list(table.columns(self.names, wanted, verbatim))

    def rows_before(self) -> int:
        with _text(self.file) as text:
            earlier = tuple(
                x.size for x in takewhile(lambda x: x.start < self.start, _blocks(text))
            )
        before = replace(self, start=0, sizes=earlier)
        return sum(before.map(lambda batch, _: len(*batch.values()), self.names[:1], ()))


def split(file: Entry, options: TableOptions, limits: Limits) -> list[Piece]:
    """One piece a block. A gzip file can be read only from its start, so it is one piece."""
    with _text(file) as text:
        dialect = sniff(text.read(SAMPLE_BYTES), options, options.features or ())
        names = tuple(distinct_names(CsvTable(b"", dialect, limits), options))
        text.seek(0)
        blocks = list(_blocks(text))
    runs = [blocks] if isinstance(text, gzip.GzipFile) else [[block] for block in blocks]
    return [
        CsvPiece(file, names, sum(lines), dialect, limits, starts[0], sizes)
        for starts, sizes, lines in (zip(*run, strict=True) for run in runs)
    ]


@contextmanager
def _text(file: Entry) -> Iterator[IO[bytes]]:
    with file.open() as raw:
        packed = raw.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        raw.seek(0)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw


def _blocks(text: IO[bytes]) -> Iterator[_Block]:
    data, start = b"", 0
    while True:
        data += text.read(BLOCK_BYTES - len(data))
        newline = b"\n" if b"\n" in data else b"\r"
        last = len(data) < BLOCK_BYTES
        size = len(data) if last else _last_row_end(data, newline)
        if size:
            yield _Block(start, size, data.count(newline, 0, size) + last)
        if last:
            return
        data, start = data[size:], start + size


def _last_row_end(data: bytes, newline: bytes) -> int:
    """After the last line break outside quotes. If there is none, a quote is text: 5" pipe."""
    if not (last := data.rfind(newline) + 1):
        raise DataError(f"a line is longer than {BLOCK_BYTES} bytes")
    end, quotes = last, data.count(b'"', 0, last) if b'"' in data else 0
    while quotes % 2:
        start = data.rfind(newline, 0, end - 1) + 1
        end, quotes = start, quotes - data.count(b'"', start, end)
    return end or last
