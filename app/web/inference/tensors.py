"""The protocol's tensors, in JSON or in the binary extension, to and from arrays."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.costs import spend
from app.errors import InvalidError
from app.tables.npy import raw_pieces
from app.web.inference.schemas import Input

_DTYPES = {
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()}
_LENGTH = struct.Struct("<I")
_NUMBERS = frozenset([int, float])
_TEXT_BYTES, _TEXT_SECONDS = 100, 5e-7  # the cost of a string, beside its characters


def decode(inputs: list[Input], binary: memoryview) -> dict[str, NDArray[Any]]:
    """Each input's array by name. `binary` holds the data of the binary ones, end to end."""
    arrays = {}
    for tensor in inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        try:
            if tensor.name in arrays:
                raise ValueError("it is given twice")
            if tensor.datatype not in _DTYPES:
                raise ValueError(f"its datatype must be one of {', '.join(_DTYPES)}")
            if size is None:
                values = _from_json(tensor)
            else:
                values, binary = _from_binary(tensor, binary[:size]), binary[size:]
            nested_otherwise = values.ndim > 1 and list(values.shape) != tensor.shape
            if values.size != math.prod(tensor.shape) or nested_otherwise:
                raise ValueError(f"data shaped {list(values.shape)} do not fill {tensor.shape}")
            arrays[tensor.name] = values.reshape(tensor.shape)
        except (ValueError, TypeError, OverflowError, RuntimeError, struct.error) as error:
            raise InvalidError(f"Input {tensor.name!r} cannot be read: {error}.") from None
    if len(binary):
        raise InvalidError(f"The last {len(binary)} bytes of the body belong to no input.")
    return arrays


def encode(name: str, array: NDArray[Any], as_binary: bool) -> tuple[dict[str, Any], list[bytes]]:
    """An output's part of the JSON message, and the pieces of its binary data."""
    tensor = dict[str, Any](name=name, datatype=_DATATYPES[array.dtype], shape=array.shape)
    is_text = array.dtype.hasobject
    if not as_binary:
        tensor["data"] = array.tolist() if is_text else array.ravel()
        return tensor, []
    if is_text:
        spend(3 * sum(map(len, array)) + _TEXT_BYTES * len(array), _TEXT_SECONDS * len(array))
        data = [_LENGTH.pack(len(text)) + text for text in map(str.encode, array)]
    else:
        spend(2 * array.nbytes, 1e-9 * array.nbytes)
        data = raw_pieces(array)
    tensor["parameters"] = {"binary_data_size": sum(map(len, data))}
    return tensor, data


def _from_json(tensor: Input) -> NDArray[Any]:
    """Numbers are read as they are written, not rounded to the declared type."""
    if isinstance(tensor.data, np.ndarray):
        return tensor.data
    if not isinstance(tensor.data, list):
        raise ValueError("it has neither a list of data nor a binary_data_size")
    cells = np.array(tensor.data, object)
    # Anything but plain numbers is left for `tables` to judge, by row and column.
    is_plain = tensor.datatype.startswith("FP") and _NUMBERS.issuperset(map(type, cells.flat))
    return cells.astype(np.float64) if is_plain else cells


def _from_binary(tensor: Input, data: memoryview) -> NDArray[Any]:
    if tensor.datatype != "BYTES":
        return np.frombuffer(data, _DTYPES[tensor.datatype])
    spend(4 * len(data))
    texts, end = list[str](), 0
    while end < len(data):
        if len(texts) % 1000 == 0:
            count = min(1000, (len(data) - end) // _LENGTH.size)
            spend(_TEXT_BYTES * count, _TEXT_SECONDS * count)
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        texts.append(str(data[start:end], "utf-8"))
    if end > len(data):
        raise ValueError("its last string is cut short")
    return np.array(texts, object)
