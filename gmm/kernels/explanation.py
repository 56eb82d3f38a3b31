"""Predict each cell from the other cells of its row, with vectors running along components.

Let P be the precision of a row's observed cells, and g = P (x - μ). Given the others, cell j is
normal with mean x[j] - g[j] / P[j, j] and variance 1 / P[j, j], so one product serves all cells.
"""

import math
from typing import Any

import numpy as np

from gmm.arrays import Floats
from gmm.kernels.dense import FARTHEST
from gmm.kernels.jit import entry, floats, inlined, inner
from gmm.kernels.layout import LIMIT, PACKED, TILE, Packed, new_tile, padded
from gmm.kernels.missing import invert, invert_observed, is_sparse, regress, remaining
from gmm.kernels.passes import ROWS, log_joints
from gmm.kernels.simd import (
    NARROW,
    NORMAL_PEAK,
    any_exceeds,
    exp,
    fma,
    if_positive,
    larger,
    load,
    log,
    mills_ratio,
    store,
    total,
    zeros,
)

# The median and the central 95%, as probabilities and as normal scores: one in each lane.
_QUANTILES = np.array([[0.5, 0.025, 0.975], [0, -1.959964, 1.959964]])
_QUANTILES = _QUANTILES.take(range(NARROW), axis=1, mode="wrap")
_TOLERANCE = 3e-4  # of a quantile's probability, before the last of Newton's steps
_LEAST_WEIGHT = 1e-5  # of a component that bears on a quantile
_ROUNDING = 1e-14  # of a log joint density: a component that rounding might revive stays out


@inner
def predict(
    x: Floats,
    hidden: Any,
    centres: Floats,
    precisions: Floats,
    joint: Floats,
    room: Any,
    out: Floats,
) -> None:
    """out[j] = cell j's mean and variance, and the log joint density without it, by component."""
    (columns, fills, variances), (centred, c) = hidden, room
    d, m = len(x), len(columns)
    diagonal, sparse = len(precisions) == 1, is_sparse(m, d, precisions)
    for k in range(0, centres.shape[1], NARROW):
        for j in range(d):
            store(centred, (j, 0), x[j] - load(centres, (j, k)))
        for a in range(m):
            store(centred, (columns[a], 0), load(fills, (a, k)) - load(centres, (columns[a], k)))
        if sparse:
            invert_observed(precisions[d:], k, columns, c)
        elif m and not diagonal:
            invert(precisions, k, columns, 0, m, c)
        a = 0
        for j in range(d):
            if a < m and columns[a] == j:
                mean, variance, gain = load(fills, (a, k)), load(variances, (a, k)), zeros()
                a += 1
            else:
                line, pull = 0 if diagonal else j, zeros()
                for i in range(j if diagonal else 0, j + 1 if diagonal else d):
                    pull = fma(load(precisions, (line, i, k)), load(centred, (i, 0)), pull)
                precision = load(precisions, (line, j, k))
                if sparse:
                    precision = load(c, (j - a, j - a, 0))
                elif m and not diagonal:
                    regress(precisions, k, j, columns, c)
                    rest = remaining(precisions, k, j, j, columns, c)
                    precision = larger(rest, precision * _ROUNDING)
                variance = 1.0 / precision
                mean = x[j] - pull * variance
                gain = fma(pull * variance * pull, 1 - _ROUNDING, log(variance * (2 * math.pi)))
                gain = if_positive(1e300 - gain, gain * 0.5, 0.0)
            store(out, (j, 0, k), mean)
            store(out, (j, 1, k), variance)
            store(out, (j, 2, k), load(joint, (0, k)) + gain)


@inlined
def softmax(logs: Floats, line: int) -> float:
    """Turn a line of logarithms into weights that sum to 1. Returns the log of their old sum."""
    top, mass = FARTHEST, zeros()
    for k in range(logs.shape[1]):
        top = max(top, logs[line, k])
    for k in range(0, logs.shape[1], NARROW):
        store(logs, (line, k), exp(load(logs, (line, k)) - top))
        mass += load(logs, (line, k))
    for k in range(0, logs.shape[1], NARROW):
        store(logs, (line, k), load(logs, (line, k)) * (1 / total(mass)))
    return top + math.log(total(mass))


@inlined
def quantiles(parts: Floats, n_parts: Any) -> Any:
    """Of the mixture of `parts` (weight, mean, deviation), by Newton's method inside a bracket."""
    wanted, scores = load(_QUANTILES, (0, 0)), load(_QUANTILES, (1, 0))
    x, below, above = zeros(), zeros() + FARTHEST, zeros() + FARTHEST  # `below` is negated
    for i in range(n_parts):
        own = fma(scores, parts[i, 2], parts[i, 1])
        x, below, above = fma(own, parts[i, 0], x), larger(own * -1.0, below), larger(own, above)
    low, high = below * -1.0, above
    for _ in range(60 if n_parts > 1 else 0):
        excess, slope = wanted * -1.0, zeros()
        for i in range(n_parts):
            scale = 1 / parts[i, 2]
            z = (x - parts[i, 1]) * scale
            density = exp(z * z * -0.5) * NORMAL_PEAK
            tail = mills_ratio(z) * density
            excess = fma(if_positive(z, 1.0 - tail, tail), parts[i, 0], excess)
            slope = fma(density, parts[i, 0] * scale, slope)
        low, high = if_positive(excess, low, x), if_positive(excess, x, high)
        step, off = x - excess / slope, excess * excess - _TOLERANCE**2
        x = if_positive((step - low) * (high - step), step, if_positive(off, (low + high) * 0.5, x))
        if not any_exceeds(off, 0.0):
            break
    return x if n_parts > 1 else low


@inlined
def summarize(cell: float, predicted: Floats, logs: Floats, parts: Floats, out: Floats) -> None:
    """A cell's surprise and quantiles, from its line of `predict`."""
    for k in range(len(parts), logs.shape[1]):
        logs[0, k] = logs[1, k] = -np.inf
    for k in range(len(parts)):
        logs[0, k] = predicted[2, k]
        logs[1, k] = logs[0, k] - min((cell - predicted[0, k]) ** 2 / predicted[1, k], 1e300) / 2
    out[0] = softmax(logs, 0) - softmax(logs, 1)
    n_parts = np.int64(0)  # a literal would compile `quantiles` twice
    for k in range(len(parts)):
        parts[n_parts, 0], parts[n_parts, 1] = logs[0, k], predicted[0, k]
        parts[n_parts, 2] = predicted[1, k]
        n_parts += logs[0, k] > _LEAST_WEIGHT
    for i in range(n_parts):
        parts[i, 2] = math.sqrt(parts[i, 2])
    store(logs, (0, 0), quantiles(parts, n_parts))
    out[1], out[2], out[3] = logs[0, 0], logs[0, 1], logs[0, 2]


@entry(ROWS, PACKED, ROWS, floats(3), floats(2))
def leave_one_out(rows: Floats, model: Packed, cells: Floats, out: Floats, joint: Floats) -> None:
    """Predict the numeric `cells` from `rows`, which are the same but for further missing cells.

    out[row, column] becomes the surprise, which is z² / 2 under one component, the median and the
    ends of the central 95%. `joint`, (n, K), takes the log joint densities of `rows`.
    """
    (n_components, d), columns = model.means.shape, model.columns
    width, tile = padded(n_components, NARROW), new_tile(model, len(rows))
    centres, predicted = np.zeros((d, width)), np.empty((d, 3, width))
    for k in range(n_components):
        for j in range(d):
            centres[j, k] = model.means[k, j]
    room = np.empty((d, NARROW)), np.empty((d + 1, d + 1, NARROW))
    x, parts, logs = np.empty(d), np.empty((n_components, 3)), np.empty((2, width))
    own = np.zeros((1, width))
    for start in range(0, len(rows), TILE):
        _, missing, levels = log_joints(rows[start : start + TILE], model, tile)
        for t in range(len(levels)):
            row = start + t
            at = (
                slice(missing.starts[t], missing.starts[t + 1])
                if len(missing.means)
                else slice(0, 0)
            )
            hidden = missing.columns[at], missing.means[at], missing.variances[at]
            for k in range(n_components):
                joint[row, k] = own[0, k] = tile.joint[k, t]
            for j in range(d):
                x[j] = min(max(cells[row, columns[j]], -LIMIT), LIMIT)
            predict(x, hidden, centres, model.precisions, own, room, predicted)
            for j in range(d):
                if not math.isnan(cells[row, columns[j]]):
                    summarize(x[j], predicted[j], logs, parts, out[row, columns[j]])
