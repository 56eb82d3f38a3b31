"""Small loops around scoring, where a chain of NumPy calls would cost more than the E-step."""

import math

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import entry, floats, inner, integers
from gmm.kernels.layout import LIMIT, TILE, scratch
from gmm.kernels.simd import NARROW, absolute, fma, if_positive, load, log, sqrt, store

FLATTENING = 150  # the fall in log p from which it slows, so that p never underflows


@inner
def log_p_values(surprises: Floats, curve: Floats, out: Floats) -> None:
    """Interpolate log p over `curve`: lines of (surprise, log p), the last being (tail scale, 0).

    Past the last knot p falls as a power of the excess, and in the end more slowly still, so that
    it stays above zero and keeps far rows in order.
    """
    last, scale, knots = len(curve) - 2, curve[-1, 0], np.zeros(len(out), np.uint64)
    span = last
    while span > 1:  # all rows bisect in step, so that none waits for its own comparisons
        half = span // 2
        for row in range(len(out)):
            middle = knots[row] + np.uint64(half)
            knots[row] += np.uint64(half) * np.uint64(curve[middle, 0] <= surprises[row])
        span -= half
    for row in range(len(out)):
        surprise, low = surprises[row], np.int64(knots[row])
        if surprise >= curve[last, 0]:
            fall = 2 * math.log1p((surprise - curve[last, 0]) / scale / 2)
            out[row] = curve[last, 1] - FLATTENING * math.log1p(fall / FLATTENING)
        elif surprise <= curve[0, 0]:
            out[row] = curve[0, 1]
        else:
            along = (surprise - curve[low, 0]) / (curve[low + 1, 0] - curve[low, 0])
            out[row] = curve[low, 1] + along * (curve[low + 1, 1] - curve[low, 1])


@entry(floats(1), floats(2), floats(1))
def p_values(surprises: Floats, curve: Floats, out: Floats) -> None:
    log_p_values(surprises, curve, out)
    for row in range(len(out)):
        out[row] = math.exp(out[row])


@entry(floats(2), integers(), floats(2), floats(1))
def stretch(rows: Floats, columns: Integers, parameters: Floats, log_jacobian: Floats) -> None:
    """In place, x becomes asinh((x - origin) / scale). NaN and infinity stay as they are."""
    lines = scratch(2, len(rows))  # a column's cells, and the sums
    for start in range(0, len(rows), TILE):
        n = min(TILE, len(rows) - start)
        lines[1].fill(0.0)
        for i in range(len(columns)):
            column, origin, scale = columns[i], parameters[i, 0], parameters[i, 1]
            for t in range(n):
                lines[0, t] = rows[start + t, column]
            for t in range(0, n, NARROW):
                x = load(lines, (0, t))
                z, finite = (x - origin) / scale, math.inf - absolute(x)
                size = if_positive(LIMIT - absolute(z), absolute(z), LIMIT)
                root = sqrt(fma(size, size, 1.0))
                y, slope = log(size + root), if_positive(finite, log(root * scale), 0.0)
                store(lines, (0, t), if_positive(finite, if_positive(z, y, 0.0 - y), x))
                store(lines, (1, t), load(lines, (1, t)) - slope)
            for t in range(n):
                rows[start + t, column] = lines[0, t]
        for t in range(n):
            log_jacobian[start + t] = lines[1, t]
