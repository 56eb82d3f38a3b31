"""The data that kernels share: a mixture laid out for them, and the current tile of rows."""

from typing import NamedTuple

import numpy as np
from numba import types

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import floats, inner, integers, leaf
from gmm.kernels.simd import NARROW, WIDE

TILE = 256  # rows; with a few dozen columns a tile stays in the first two caches
LIMIT = 1e140  # larger values are clipped, so that no product overflows


class Packed(NamedTuple):
    """A mixture of K components over d numeric and c categorical columns."""

    columns: Integers  # (d + c + c + 1,): numeric columns, categorical ones, their first levels
    means: Floats  # (K, d)
    whiteners: Floats  # (K or 1, max(d, 2), d) inverse Cholesky factors; diagonal: (K, 1, d)
    offsets: Floats  # (K,) log weight + log normaliser
    log_levels: Floats  # (levels, K) log probabilities
    precisions: Floats  # see `missing.by_lane`; empty until a missing cell needs them


PACKED = types.NamedTuple(
    [integers(), floats(2), floats(3), floats(1), floats(2), floats(3)], Packed
)


class Tile(NamedTuple):
    """Rows transposed, so that vectors run along rows."""

    values: Floats  # (d, rows)
    joint: Floats  # (K + 1, rows) log joint densities, later responsibilities and the log-density


@leaf
def padded(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


@inner
def scratch(height: int, n_rows: int) -> Floats:
    """Zeros that start on a cache line. The odd stride keeps lines from sharing a cache set."""
    stride = min(TILE, padded(n_rows, WIDE)) + NARROW
    memory = np.zeros(height * stride + 8)
    skip = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[skip : skip + height * stride].reshape(height, stride)


@inner
def new_tile(model: Packed, n_rows: int) -> Tile:
    n_components, d = model.means.shape
    memory = scratch(d + n_components + 1, n_rows)
    return Tile(memory[:d], memory[d:])
