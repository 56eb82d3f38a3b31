"""Where chunks are read and kept: in this process and on its disk, or on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

from app.errors import UnavailableError
from app.sources.chunks import Chunk
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.spill import Spilled

T = TypeVar("T")
R = TypeVar("R")
Read = Callable[[Chunk], Iterable[Rows]]


class Executor:
    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return [work(item) for item in items]

    def keep(self, read: Read, chunks: Sequence[Chunk], schema: Schema) -> Partitioned:
        return Spilled.of(chain.from_iterable(map(read, chunks)), schema)


@contextmanager
def local() -> Iterator[Executor]:
    try:
        yield Executor()
    except OSError as error:
        raise UnavailableError(
            "the parsed rows cannot be kept on disk: TMPDIR needs room for 8 bytes a cell, twice"
        ) from error
