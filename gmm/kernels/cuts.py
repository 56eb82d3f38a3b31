"""One-dimensional summaries that say where to cut a component's rows in two."""

import math

import numpy as np
from numba import types

from gmm.arrays import Floats
from gmm.kernels.jit import entry, floats

_BINS, _SPAN = 24, 4.0  # a histogram's bins, a third of a standard deviation each
_EDGES = np.linspace(-_SPAN, _SPAN, _BINS + 1)[1:-1]
_GAUSSIAN = np.diff([0, *(math.erfc(-edge / 2**0.5) / 2 for edge in _EDGES), 1])
_LEAST_VARIANCE = 1e-3  # added to each side's, so that a few equal values are no cluster
_CLEAR_GAIN, _CHANCE_GAIN = 0.01, 5  # a gap gains more than so many nats a row, plus so many in all


@entry(floats(2), floats(1), floats(1))
def divergences(projections: Floats, weights: Floats, out: Floats) -> None:
    """The Kullback-Leibler divergence of each standardised line's histogram from N(0, 1)."""
    for i in range(len(projections)):
        mass = np.zeros(_BINS)
        for t in range(len(weights)):
            place = (projections[i, t] + _SPAN) * (_BINS / 2 / _SPAN)
            mass[int(min(place, _BINS - 1)) if place > 0 else 0] += weights[t]
        out[i] = 0.0
        for b in range(_BINS):
            out[i] += mass[b] * math.log(mass[b] / _GAUSSIAN[b] + 1e-300)


@entry(floats(1), floats(1), types.int64)
def threshold(x: Floats, weights: Floats, least: int) -> float:
    """The last of the sorted, standardised values below a cut that leaves `least` on either side.

    The cut is at a clear gap if there is one, and otherwise where 2-means would put it.
    """
    left = sums = squares = 0.0
    at_gap = at_means = least - 1
    best_gain = best_spread = -math.inf
    for t in range(len(x) - least):
        left += weights[t]
        sums += weights[t] * x[t]
        squares += weights[t] * x[t] * x[t]
        if t < least - 1:
            continue
        a, b = max(left, 1e-12), max(1 - left, 1e-12)
        below = max(squares / a - (sums / a) ** 2, 0.0) + _LEAST_VARIANCE
        above = max((1 - squares) / b - (sums / b) ** 2, 0.0) + _LEAST_VARIANCE
        gain = (a * math.log(a * a / below) + b * math.log(b * b / above)) / 2
        if gain > best_gain:
            best_gain, at_gap = gain, t
        if sums * sums / (a * b) > best_spread:
            best_spread, at_means = sums * sums / (a * b), t
    return float(x[at_gap if best_gain > _CLEAR_GAIN + _CHANCE_GAIN / len(x) else at_means])
