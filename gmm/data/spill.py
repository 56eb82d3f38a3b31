"""Partitions kept on disk, of which one at a time is in memory."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from gmm.arrays import Array
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema

T = TypeVar("T")

_ARRAYS = ("values", "weights", "groups")
_ALIGNMENT = 64


class Spill:
    """A temporary file. It has no name, so it goes with its last user or with the process."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def keep(self, rows: Rows, kept: Iterable[tuple[Array, "_Extent"]] = ()) -> "Part":
        """Write the arrays of `rows`, but for those that are `kept` already."""
        known = {id(array): extent for array, extent in kept}
        arrays = {name: x for name in _ARRAYS if (x := getattr(rows, name)) is not None}
        extents = {name: known.get(id(x)) or self._write(x) for name, x in arrays.items()}
        return Part(extents, rows.schema, rows.size)

    def _write(self, array: Array) -> "_Extent":
        array = np.ascontiguousarray(array.astype(str) if array.dtype == object else array)
        with self.lock:
            end = self.file.seek(0, os.SEEK_END)
            offset = self.file.seek(end + -end % _ALIGNMENT)
            array.tofile(self.file)
        return _Extent(self, offset, array.shape, array.dtype)


@dataclass(frozen=True)
class _Extent:
    spill: Spill
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self) -> Array:
        """A mapping of its own, so that its pages leave the process when the array does."""
        with self.spill.lock:  # mapping moves the file's position
            return np.asarray(np.memmap(self.spill.file, self.dtype, "r", self.offset, self.shape))


@dataclass(frozen=True)
class Part:
    """A partition in a spill."""

    extents: dict[str, _Extent]
    schema: Schema
    size: tuple[int, float]

    def read(self, first_row: int) -> Rows:
        arrays = {name: extent.read() for name, extent in self.extents.items()}
        return Rows(schema=self.schema, first_row=first_row, **arrays)


class Spilled(Partitioned):
    def __init__(self, parts: Sequence[Part], schema: Schema) -> None:
        self.schema = schema
        self._parts = [part for part in parts if part.size[0]]
        self.size = sum(part.size[0] for part in parts), sum(part.size[1] for part in parts)

    @classmethod
    def of(cls, partitions: Iterable[Rows], schema: Schema) -> "Spilled":
        return cls(list(map(Spill().keep, partitions)), schema)

    def map(self, work: Callable[[Rows], T]) -> Iterator[T]:
        starts = accumulate((part.size[0] for part in self._parts), initial=0)
        return map(work, map(Part.read, self._parts, starts))

    def derive(self, change: Callable[[Rows], Rows]) -> "Spilled":
        spill = Spill()

        def changed(rows: Rows, part: Part) -> Part:
            kept = [(getattr(rows, name), extent) for name, extent in part.extents.items()]
            return spill.keep(change(rows), kept)

        return Spilled(list(map(changed, self.map(lambda rows: rows), self._parts)), self.schema)
