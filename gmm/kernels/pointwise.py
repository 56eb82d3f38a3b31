"""Small loops around scoring, where a chain of NumPy calls would cost more than the E-step."""

import math

from numba import types

from gmm.arrays import Flags, Floats, Integers
from gmm.kernels.jit import entry, floats, inner, integers
from gmm.kernels.layout import LIMIT


@inner
def p_value(surprise: float, curve: Floats) -> float:
    """Interpolate log p over `curve`: lines of (surprise, log p), the last being (tail scale, 0).

    Past the last knot p falls as a power of the excess, and in the end more slowly still, so that
    it stays above zero and keeps far rows in order.
    """
    last, scale = len(curve) - 2, curve[-1, 0]
    if surprise >= curve[last, 0]:
        fall = 2 * math.log1p((surprise - curve[last, 0]) / scale / 2)
        return math.exp(curve[last, 1] - 150 * math.log1p(fall / 150))
    if surprise <= curve[0, 0]:
        return math.exp(curve[0, 1])
    low, span = 0, last
    while span > 1:
        half = span // 2
        low += half * (curve[low + half, 0] <= surprise)
        span -= half
    along = (surprise - curve[low, 0]) / (curve[low + 1, 0] - curve[low, 0])
    return math.exp(curve[low, 1] + along * (curve[low + 1, 1] - curve[low, 1]))


@entry(floats(1), floats(2), floats(2), types.float64, integers(), floats(1), types.bool_[::1])
def judge(
    log_density: Floats,
    shares: Floats,
    curve: Floats,
    rate: float,
    components: Integers,
    p_values: Floats,
    flags: Flags,
) -> None:
    for row in range(len(log_density)):
        p_values[row] = p_value(-log_density[row], curve)
        flags[row] = p_values[row] <= rate
    for row in range(len(shares)):
        best, top = 0, shares[row, 0]
        for k in range(1, shares.shape[1]):
            best += (k - best) * (shares[row, k] > top)
            top = max(top, shares[row, k])
        components[row] = best


@entry(floats(2), integers(), floats(2), floats(1))
def stretch(rows: Floats, columns: Integers, parameters: Floats, log_jacobian: Floats) -> None:
    """In place, x becomes asinh((x - origin) / scale). NaN and infinity stay as they are."""
    for row in range(len(rows)):
        log_slope = 0.0
        for i in range(len(columns)):
            x = rows[row, columns[i]]
            if math.isfinite(x):
                origin, scale = parameters[i, 0], parameters[i, 1]
                z = (x - origin) / scale
                z = min(max(z, -LIMIT), LIMIT)
                root = math.sqrt(1 + z * z)
                rows[row, columns[i]] = math.copysign(math.log(abs(z) + root), z)
                log_slope -= math.log(root * scale)
        log_jacobian[row] = log_slope


@entry(floats(2), floats(2), floats(2), floats(1), floats(2))
def quantiles(weights: Floats, means: Floats, spreads: Floats, at: Floats, out: Floats) -> None:
    """Quantiles of many one-dimensional mixtures, at the levels whose normal scores are `at`."""
    for i in range(len(out)):
        for q in range(len(at)):
            low, high, level = math.inf, -math.inf, math.erfc(-at[q] / 2**0.5)
            for k in range(weights.shape[1]):
                if weights[i, k] > 1e-6:
                    own = means[i, k] + at[q] * spreads[i, k]
                    low, high = min(low, own), max(high, own)
            x = (low + high) / 2
            for _ in range(60 if low < high else 0):  # Newton's method, kept inside the bracket
                excess, slope = -level, 0.0
                for k in range(weights.shape[1]):
                    if weights[i, k] > 1e-6:
                        z = (x - means[i, k]) / spreads[i, k]
                        excess += weights[i, k] * math.erfc(-z / 2**0.5)
                        slope += weights[i, k] * math.exp(-z * z / 2) / spreads[i, k]
                if abs(excess) < 1e-5:
                    break
                low, high = (low, x) if excess > 0 else (x, high)
                x -= excess / (slope * (2 / math.pi) ** 0.5)
                x = x if low < x < high else (low + high) / 2
            out[i, q] = x
