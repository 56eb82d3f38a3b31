"""How rare a row with missing cells is, with vectors running along components."""

import math

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import entry, floats, integers
from gmm.kernels.passes import ROWS
from gmm.kernels.simd import (
    NARROW,
    NORMAL_PEAK,
    exp,
    if_positive,
    larger,
    load,
    log,
    mills_ratio,
    sqrt,
    store,
    total,
    zeros,
)


@entry(ROWS, integers())
def count_missing(rows: Floats, counts: Integers) -> int:
    """The number of missing cells. `counts`, unless empty, takes each row's."""
    n_missing = 0
    for row in range(len(rows)):
        count = 0
        for j in range(rows.shape[1]):
            count += math.isnan(rows[row, j])
        if len(counts):
            counts[row] = count
        n_missing += count
    return n_missing


@entry(ROWS, floats(1), floats(2), floats(3), floats(1))
def rarity(rows: Floats, log_density: Floats, volumes: Floats, terms: Floats, out: Floats) -> None:
    """Minus the log of the share of a mixture's draws that score lower on a row's observed cells.

    A draw's depth below its component's peak is taken to be gamma-distributed. By component,
    terms[j] is what column j adds to the peak and to the depth's mean and variance; then come the
    log weights, and last the sums. `volumes` is what missing numbers add to the peaks; it is
    overwritten.
    """
    width, weights, sums = terms.shape[2], len(terms) - 2, len(terms) - 1
    scores = np.empty((len(out), width))
    for row in range(len(out)):
        for k in range(0, width, NARROW):
            depth = load(terms, (sums, 0, k)) + load(volumes, (row, k)) - log_density[row]
            mean, variance = load(terms, (sums, 1, k)), load(terms, (sums, 2, k))
            for j in range(rows.shape[1]):
                if math.isnan(rows[row, j]):
                    depth = depth - load(terms, (j, 0, k))
                    mean = mean - load(terms, (j, 1, k))
                    variance = variance - load(terms, (j, 2, k))
            store(scores, (row, k), larger(depth / larger(mean, 1e-6), 1e-300))
            store(volumes, (row, k), sqrt(variance) / (mean * 3.0))
    # Each loop is short, so that the processor overlaps its turns.
    for row in range(len(out)):
        for k in range(0, width, NARROW):
            store(scores, (row, k), log(load(scores, (row, k))) * (1 / 3))
    for row in range(len(out)):
        for k in range(0, width, NARROW):  # Wilson and Hilferty's normal score
            spread = load(volumes, (row, k))
            store(scores, (row, k), (exp(load(scores, (row, k))) - 1.0) / spread + spread)
    for row in range(len(out)):
        top, tail = -math.inf, zeros()
        for k in range(width):
            top = max(top, terms[weights, 0, k] - max(scores[row, k], 0.0) ** 2 / 2)
        for k in range(0, width, NARROW):
            z, log_weight = load(scores, (row, k)), load(terms, (weights, 0, k))
            beyond = exp(log_weight - z * z * 0.5 - top) * mills_ratio(z) * NORMAL_PEAK
            tail += if_positive(z, beyond, exp(log_weight - top) - beyond)
        out[row] = max(-top - math.log(total(tail)), 1e-12)
