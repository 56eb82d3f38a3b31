"""Arrays as plain values. In base64 they are exact, and load many times faster than lists do."""

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from gmm.arrays import Floats


def _to_plain(array: Floats) -> dict[str, Any]:
    data = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"shape": list(array.shape), "float64": data}


def _from_plain(value: Any) -> Floats:
    if isinstance(value, np.ndarray):
        return value
    try:
        array = np.frombuffer(base64.b64decode(value["float64"]), "<f8").reshape(value["shape"])
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        raise ValueError("expected a shape and as many float64 numbers in base64") from None
    if not (abs(array) < 1e280).all():
        raise ValueError("numbers must be finite")
    return array.astype(np.float64)


StoredArray = Annotated[Floats, PlainValidator(_from_plain), PlainSerializer(_to_plain)]
