"""Many cells of text in one buffer, of which only the distinct or unusual become Python objects."""

import functools
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmm.arrays import Array, Floats, Integers

_SEED = secrets.randbits(62)  # of the hash table, so that no file can be made to collide in it


@functools.cache
def _kernels() -> Any:
    """Loaded on first use, since the command line needs schemas but no Numba."""
    from gmm.kernels import text

    return text


@dataclass(frozen=True)
class Texts:
    data: Array  # bytes
    starts: Array
    ends: Array
    decode: Callable[[bytes], Any] = bytes.decode
    numbers: Floats | None = None  # as `plain_numbers` gives them, if the parser read them

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Texts":
        encoded = [cell.encode(errors="replace") for cell in cells]
        return cls.joined(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(cells)))

    @classmethod
    def of_array(cls, cells: Array) -> "Texts":
        """From NumPy's strings, in which any number may pass for a character."""
        width = cells.itemsize // 4
        cells = np.ascontiguousarray(cells, f"U{width or 1}")
        codes = cells.view(np.uint32)
        if codes.max(initial=0) > 127:
            return cls.of(np.where(codes > 0x10FFFF, 0xFFFD, codes).view(cells.dtype).tolist())
        starts = np.arange(len(cells)) * (width or 1)
        return cls(codes.astype(np.uint8), starts, starts + np.strings.str_len(cells))

    @classmethod
    def joined(cls, data: bytes, sizes: Array) -> "Texts":
        ends = np.cumsum(sizes, dtype=np.int64)
        return cls(np.frombuffer(data, np.uint8), ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        return int((self.ends - self.starts).sum())

    def __getitem__(self, rows: Array | slice) -> "Texts":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Texts(self.data, self.starts[rows], self.ends[rows], self.decode, numbers)

    def tolist(self) -> list[Any]:
        data, starts, ends = self._spans()
        view, spans = data.data, zip(starts.tolist(), ends.tolist(), strict=True)
        return [self.decode(view[start:end].tobytes()) for start, end in spans]

    def plain_numbers(self, decimal: str | None) -> Floats:
        """NaN for an empty cell, and infinity for any other that is no plain number."""
        if self.numbers is not None:
            return self.numbers
        _kernels().read_numbers(*self._spans(), ord(decimal or "."), numbers := np.empty(len(self)))
        return numbers

    def factorize(self) -> tuple["Texts", Integers]:
        """The distinct cells in the order of their first rows, and each cell's place among them."""
        slots = np.zeros(1 << (3 * len(self) // 2).bit_length(), np.uint32)
        firsts, codes = np.empty(len(self), np.int64), np.empty(len(self), np.int64)
        count = _kernels().factorize(*self._spans(), _SEED, slots, firsts, codes)
        return self[firsts[:count]], codes

    def by_quarter_hour(self) -> tuple["Texts", Floats]:
        """Each time as the start of its quarter hour, and the seconds since. Those starts are few
        enough to parse one by one, and a zone's offset changes only at one."""
        data, starts, ends = self._spans()
        stops = np.cumsum(ends - starts)
        floored, rest = np.empty(stops[-1:].sum(), np.uint8), np.empty(len(self))
        _kernels().floor_times(data, starts, ends, floored, rest)
        return Texts(floored, stops - (ends - starts), stops, self.decode), rest

    def _spans(self) -> tuple[Array, Integers, Integers]:
        starts, ends = (np.ascontiguousarray(x, np.int64) for x in (self.starts, self.ends))
        return self.data, starts, ends
