"""How rare a row with missing cells is, with vectors running along components."""

import math

import numpy as np

from gmm.arrays import Floats
from gmm.kernels.jit import entry, floats
from gmm.kernels.passes import ROWS
from gmm.kernels.simd import (
    NARROW,
    exp,
    fma,
    if_positive,
    larger,
    load,
    log,
    mills_ratio,
    sqrt,
    store,
)
from gmm.kernels.special import LOG_ROOT_2PI, softmax


@entry(ROWS)
def has_missing(rows: Floats) -> bool:
    found = False
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            found |= math.isnan(rows[row, j])
    return found


@entry(ROWS, floats(1), floats(2), floats(3), floats(1))
def rarity(rows: Floats, log_density: Floats, volumes: Floats, terms: Floats, out: Floats) -> None:
    """Minus the log of the share of a mixture's draws that score lower on a row's observed cells.

    A draw's depth below its component's peak is taken to be gamma-distributed. By component,
    terms[j] is what column j adds to the peak and to the depth's mean and variance; then come the
    log weights, and last the sums. `volumes` is what missing numbers add to the peaks.
    """
    width, weights, sums = terms.shape[2], len(terms) - 2, len(terms) - 1
    tails = np.empty((1, width))
    for row in range(len(out)):
        for k in range(0, width, NARROW):
            depth = load(terms, (sums, 0, k)) + load(volumes, (row, k)) - log_density[row]
            mean, variance = load(terms, (sums, 1, k)), load(terms, (sums, 2, k))
            for j in range(rows.shape[1]):
                if math.isnan(rows[row, j]):
                    depth = depth - load(terms, (j, 0, k))
                    mean, variance = (
                        mean - load(terms, (j, 1, k)),
                        variance - load(terms, (j, 2, k)),
                    )
            wobble = sqrt(variance) / (mean * 3.0)  # Wilson and Hilferty's normal score
            z = (
                exp(log(larger(depth / larger(mean, 1e-6), 1e-300)) * (1 / 3)) - 1.0
            ) / wobble + wobble
            log_tail = log(mills_ratio(z)) + fma(z * z, -0.5, -LOG_ROOT_2PI)
            log_tail = if_positive(z, log_tail, log(1.0 - exp(log_tail)))
            store(tails, (0, k), log_tail + load(terms, (weights, 0, k)))
        out[row] = max(-softmax(tails, 0), 1e-12)
