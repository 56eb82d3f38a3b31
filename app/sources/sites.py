"""Where pieces are read and kept: in this process and on its disk, or on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

from app.errors import UnavailableError
from app.sources.pieces import Piece
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.spill import Spilled

T = TypeVar("T")
R = TypeVar("R")
Read = Callable[[Piece], Iterable[Rows]]


class Site:
    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return [work(item) for item in items]

    def keep(self, read: Read, pieces: Sequence[Piece], schema: Schema) -> Partitioned:
        return Spilled.of(chain.from_iterable(map(read, pieces)), schema)


@contextmanager
def local() -> Iterator[Site]:
    try:
        yield Site()
    except OSError as error:
        raise UnavailableError(
            "the parsed rows cannot be kept on disk: TMPDIR needs room for 8 bytes a cell, twice"
        ) from error
