"""A stretch of a file that one task reads, a batch of bounded size at a time."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from app.sources.files import Entry
from app.tables.columns import Column
from gmm.data.schema import Schema
from gmm.errors import DataError

T = TypeVar("T")
Batch = dict[str, Column]


@dataclass(frozen=True)
class Piece(ABC):
    file: Entry
    names: tuple[str, ...]  # of the file's columns
    n_rows: int  # about

    @abstractmethod
    def batches(self, wanted: Sequence[int], verbatim: Collection[int]) -> Iterator[list[Column]]:
        """As `Table.columns`, for one run of rows after another."""

    @abstractmethod
    def rows_before(self) -> int:
        """In its file. Only an error asks, so this may be slow."""

    def map(
        self, work: Callable[[Batch, int], T], names: Sequence[str], verbatim: Collection[str]
    ) -> Iterator[T]:
        """`work` of each batch of these columns, and of where in the piece it starts."""
        row = 0
        with self.locating(lambda at: row + at):
            wanted = Schema(tuple(names)).locate(self.names)
            as_text = [at for at, name in zip(wanted, names, strict=True) if name in verbatim]
            for columns in self.batches(wanted, as_text):
                if len(columns[0]):
                    yield work(dict(zip(names, columns, strict=True)), row)
                    row += len(columns[0])

    def locating(self, in_piece: Callable[[int], int]) -> AbstractContextManager[None]:
        """Inside, a fault is told by its file, and by its row in that file."""
        return naming(self.file, lambda row: self.rows_before() + in_piece(row))

    def own_name(self, name: str) -> str | None:
        """How this file spells a column, if it has it."""
        if name in self.names:
            return name
        with suppress(DataError):
            return self.names[Schema((name,)).locate(self.names)[0]]
        return None


@contextmanager
def naming(file: Entry, in_file: Callable[[int], int] = int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        row = None if error.row is None else in_file(error.row)
        why = re.sub(r"^row \d+", f"row {row}", str(error))
        raise DataError(f"file {file.name!r}: {why}", row, error.column) from None
    except (OSError, EOFError, zlib.error) as error:
        why = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"file {file.name!r} cannot be read: {why}") from None
