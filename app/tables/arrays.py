"""NumPy arrays: as tables, from npy, and to npz."""

import io
import math
import struct
import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy

from app.costs import spend
from app.tables.table import Table
from app.tables.text import PIECE_BYTES
from gmm.arrays import Array, Floats
from gmm.data.schema import Schema
from gmm.data.table import Column
from gmm.data.texts import Texts
from gmm.errors import DataError

_ZIP_LIMIT = 2**31
_MAX_HEADER_BYTES = 2**18  # room for 2,048 fields


class ArrayTable(Table):
    """A matrix, or a structured array whose fields name the columns."""

    def __init__(self, array: Array, one_row: bool, decimal: str | None) -> None:
        """A flat array is `one_row`, or else one column."""
        self.names, self.decimal = array.dtype.names, decimal
        self.bare = self.names is None
        if self.bare and array.ndim == 1:
            array = array[None] if one_row else array[:, None]
        if array.ndim != (2 if self.bare else 1):
            raise DataError(f"expected rows × columns, not an array of shape {array.shape}")
        self.array: Any = array.view(np.uint8) if array.dtype == bool else array
        self.n_rows, self.width = len(array), len(self.names) if self.names else array.shape[-1]

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [
            _column(
                name, self.array[self.names[at]] if self.names else self.array[:, at], self.decimal
            )
            for at, name in wanted.items()
        ]

    def plain_numbers(self, positions: Sequence[int]) -> Floats | None:
        numeric = self.array.dtype.kind in "fiu"
        return self.array.take(positions, axis=1).astype(float, copy=False) if numeric else None


class ColumnTable(Table):
    """An array for each column."""

    def __init__(self, arrays: Mapping[str, Array], schema: Schema) -> None:
        self.names, self.width, self.arrays = tuple(arrays), len(arrays), list(arrays.values())
        used = {self.names[at]: self.arrays[at] for at in schema.locate(self.names)}
        first, self.n_rows = next((name, array.size) for name, array in used.items())
        for name, array in used.items():
            if array.shape[1:] not in ((), (1,)):
                why = "is one of several inputs, so it must be one column"
                raise DataError(f"{name!r} {why}", column=name)
            if array.size != self.n_rows:
                counts = f"{array.size} rows, but {first!r} has {self.n_rows}"
                raise DataError(f"column {name!r} has {counts}", column=name)

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [_column(name, self.arrays[at].ravel()) for at, name in wanted.items()]


def _column(name: str, cells: Array, decimal: str | None = None) -> Column:
    if cells.dtype.kind == "U":
        spend(3 * cells.nbytes + 100 * len(cells), 1e-9 * cells.nbytes + 1e-7 * len(cells))
        return Column(name, Texts.of_array(cells), decimal)
    return Column(name, cells.tolist() if cells.dtype == object else cells)


def read_npy(data: bytes) -> Array:
    """A view of the array in `data`. Unlike `np.load`, it never trusts the header with memory."""
    size_end = 10 if data[6:7] == b"\x01" else 12
    size = min(int.from_bytes(data[8:size_end], "little"), _MAX_HEADER_BYTES)
    if size > 1000:  # Python's parser makes much of little
        spend(300 * size, 1e-6 * size)
    try:
        shape, fortran, dtype = _read_header(data[:8], data[size_end : size_end + size])
        array = np.frombuffer(data, dtype, offset=size_end + size)
        if array.size != math.prod(shape):
            raise ValueError(f"it holds {array.size} values for the shape {shape}")
        return array.reshape(shape, order="F" if fortran else "C")
    except Exception as error:  # NumPy evaluates the header as Python, which fails in many ways
        raise DataError(f"the file is not a usable npy file: {str(error)[:200]}") from None


@lru_cache(maxsize=64)
def _read_header(magic: bytes, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if npy.read_magic(io.BytesIO(magic)) == (3, 0):  # as 2.0, but in UTF-8
        header = header.decode().encode("latin-1", "backslashreplace")
    file = io.BytesIO(len(header).to_bytes(4, "little") + header)
    shape, fortran, dtype = npy.read_array_header_2_0(file, max_header_size=len(header))
    parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    if any(part.kind not in "fiubUMm" or part.char == "g" for part in parts):
        raise ValueError(f"its type {dtype} is neither numbers of up to 64 bits, times nor text")
    return shape, fortran, dtype


def write_npz(arrays: Mapping[str, Array]) -> bytes:
    """What `np.savez` writes. `zipfile` would take several times as long as the scoring."""
    if sum(array.nbytes for array in arrays.values()) >= _ZIP_LIMIT:
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()
    files: list[bytes] = []
    directory: list[bytes] = []
    offset = 0
    for key, array in arrays.items():
        name = f"{key}.npy".encode()
        parts = [_header(array.dtype, array.shape), *_pieces(array)]
        size, checksum = len(parts[0]) + array.nbytes, 0
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        # Version 2.0, UTF-8 names, stored, dated 1980-01-01.
        entry = struct.pack("<5H3I2H", 20, 0x800, 0, 0, 33, checksum, size, size, len(name), 0)
        files += b"PK\3\4", entry, name, *parts
        directory += b"PK\1\2\x14\0", entry, struct.pack("<10xI", offset), name
        offset += 4 + len(entry) + len(name) + size
    end = struct.pack("<4x2H2I2x", len(arrays), len(arrays), sum(map(len, directory)), offset)
    return b"".join([*files, *directory, b"PK\5\6", end])


def _pieces(array: Array) -> list[bytes]:
    """Copying a piece holds the GIL only briefly, and joining them not at all."""
    if array.nbytes <= PIECE_BYTES:
        return [array.tobytes()]
    return [part.tobytes() for part in np.array_split(array, array.nbytes // PIECE_BYTES + 1)]


@lru_cache(maxsize=256)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()
