"""NumPy's files: npy in, npz out."""

import io
import math
import struct
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy

from app.costs import spend
from app.tables.text import PIECE_BYTES
from gmm.arrays import Array
from gmm.errors import DataError

_ZIP_LIMIT = 2**31  # bytes, from which an archive needs ZIP64
_MAX_HEADER_BYTES = 2**18  # room for 2,048 fields


def read_npy(data: bytes) -> Array:
    """A view of the array in `data`. Unlike `np.load`, it never trusts the header with memory."""
    size_end = 10 if data[6:7] == b"\x01" else 12
    size = min(int.from_bytes(data[8:size_end], "little"), _MAX_HEADER_BYTES)
    if size > 1000:  # NumPy parses the header as Python, which takes far more than its size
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
        parts = [_header(array.dtype, array.shape), *raw_pieces(array)]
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


def raw_pieces(array: Array) -> list[bytes]:
    """The array's bytes. Copying a piece holds the GIL briefly, and joining them not at all."""
    if array.nbytes <= PIECE_BYTES:
        return [array.tobytes()]
    return [part.tobytes() for part in np.array_split(array, array.nbytes // PIECE_BYTES + 1)]


@lru_cache(maxsize=256)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()
