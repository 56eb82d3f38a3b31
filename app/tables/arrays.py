"""NumPy arrays: as tables, from npy, and to and from npz."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from app.tables.columns import Column
from gmm.errors import DataError

_ZIP_LIMIT = 2**31


class ArrayTable:
    """A matrix, or a structured array whose fields name the columns."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array: Any = array.view(np.uint8) if array.dtype == bool else array
        self.names: Sequence[str] | None = array.dtype.names
        self.width = len(self.names) if self.names else array.shape[-1]
        self.bare = self.names is None
        if array.ndim != (2 if self.bare else 1):
            raise DataError(f"expected rows × columns, not an array of shape {array.shape}")

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        for at in wanted:
            cells = self.array[self.names[at]] if self.names else self.array[:, at]
            yield Column(names[at], cells if cells.ndim == 1 else cells.tolist())


def read_npy(data: bytes) -> NDArray[Any]:
    """A view of the array in `data`. Unlike `np.load`, it never trusts the header with memory."""
    size_end = 10 if data[6:7] == b"\x01" else 12
    start = size_end + int.from_bytes(data[8:size_end], "little")
    try:
        shape, fortran, dtype = _read_header(data[:start])
        array = np.frombuffer(data, dtype, offset=start)
        if array.size != math.prod(shape):
            raise ValueError(f"it holds {array.size} values for the shape {shape}")
        for part in [array[name] for name in dtype.names] if dtype.names else [array]:
            if part.dtype.kind == "U":  # NumPy lets any number pass for a character
                part.astype(part.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        return array.reshape(shape, order="F" if fortran else "C")
    except Exception as error:  # NumPy evaluates the header as Python, which fails in many ways
        raise DataError(f"the body is not a usable npy file: {error}") from None


@lru_cache(maxsize=256)
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, fortran, dtype = read(file)
    parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    if any(part.kind not in "fiubU" or part.char == "g" for part in parts):
        raise ValueError(f"its type {dtype} is neither numbers of up to 64 bits nor text")
    return shape, fortran, dtype


def read_npz(data: bytes) -> dict[str, NDArray[Any]]:
    """Read-only arrays. `np.load` would spend most of its time evaluating each header anew."""
    with zipfile.ZipFile(io.BytesIO(data)) as files:
        return {name.removesuffix(".npy"): read_npy(files.read(name)) for name in files.namelist()}


def write_npz(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """What `np.savez` writes. `zipfile` would take several times as long as the scoring."""
    if sum(array.nbytes for array in arrays.values()) >= _ZIP_LIMIT:
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()
    files: list[bytes] = []
    directory: list[bytes] = []
    offset = 0
    for key, array in arrays.items():
        name = f"{key}.npy".encode()
        header, body = _header(array.dtype, array.shape), array.tobytes()
        size, checksum = len(header) + len(body), zlib.crc32(body, zlib.crc32(header))
        # Version 2.0, UTF-8 names, stored, dated 1980-01-01.
        entry = struct.pack("<5H3I2H", 20, 0x800, 0, 0, 33, checksum, size, size, len(name), 0)
        files += b"PK\3\4", entry, name, header, body
        directory += b"PK\1\2\x14\0", entry, struct.pack("<10xI", offset), name
        offset += 4 + len(entry) + len(name) + size
    end = struct.pack("<4x2H2I2x", len(arrays), len(arrays), sum(map(len, directory)), offset)
    return b"".join([*files, *directory, b"PK\5\6", end])


@lru_cache(maxsize=256)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()
