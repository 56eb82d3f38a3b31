"""The views of a detector: ensembles of mixtures, hard limits, and the smallest p-value."""

import math

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.kernels import dense
from gmm.kernels.jit import entry, floats, integers
from gmm.kernels.layout import LIMIT, PACKED, TILE, Packed, new_tile, padded
from gmm.kernels.passes import ROWS, find_levels
from gmm.kernels.pointwise import log_p_values
from gmm.kernels.simd import (
    NARROW,
    WIDE,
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


@entry(floats(2), integers(), integers())
def group(responsibilities: Floats, components: Integers, order: Integers) -> None:
    """Each row's likeliest component, and the `order` that sorts the rows by it."""
    places = np.zeros(responsibilities.shape[1] + 1, np.int64)
    for row in range(len(order)):
        best, top = 0, responsibilities[row, 0]
        for k in range(1, responsibilities.shape[1]):
            best += (k - best) * (responsibilities[row, k] > top)
            top = max(top, responsibilities[row, k])
        components[row] = best
        places[best + 1] += 1
    for k in range(1, len(places)):
        places[k] += places[k - 1]
    for row in range(len(order)):
        order[places[components[row]]] = row
        places[components[row]] += 1


@entry(ROWS, integers(), PACKED, integers(), floats(1))
def score_ensemble(
    rows: Floats, order: Integers, model: Packed, starts: Integers, out: Floats
) -> None:
    """The mean over an ensemble's members of minus a row's largest log joint density.

    It scores the complete rows in `order`, the faster the more alike neighbours are. `model` has
    all members' components, each member's from its place in `starts`.
    """
    (n_components, d), columns = model.means.shape, model.columns
    values, peaks = new_tile(model, len(order))
    total, share, levels = (
        peaks[n_components:],
        -1 / (len(starts) - 1),
        find_levels(rows, columns, d),
    )
    for start in range(0, len(order), TILE):
        n = min(TILE, len(order) - start)
        for t in range(padded(n, WIDE)):
            row = order[start + min(t, n - 1)]  # idle lanes must not keep the others going
            for j in range(d):
                values[j, t] = min(max(rows[row, columns[j]], -LIMIT), LIMIT)
            for k in range(n_components if start == 0 or levels.size else 0):
                peaks[k, t] = model.offsets[k]
                for i in range(levels.shape[1]):
                    peaks[k, t] += model.log_levels[levels[row, i], k]
            total[0, t] = 0.0
        for member in range(len(starts) - 1):
            own = starts[member], starts[member + 1]
            if n > NARROW:
                dense.add_best_log_joint(values, n, own, model, peaks, share, total)
            else:
                dense.add_best_log_joint_of_few(values, n, own, model, peaks, share, total)
        for t in range(n):
            out[order[start + t]] = total[0, t]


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


@entry(ROWS, floats(2), floats(1))
def mark_outside(rows: Floats, bounds: Floats, out: Floats) -> None:
    """`bounds` has lines of (column, side, limit, mark); a row past a limit takes its mark."""
    for i in range(len(bounds)):
        column, side, limit, mark = int(bounds[i, 0]), bounds[i, 1], bounds[i, 2], bounds[i, 3]
        for row in range(len(rows)):
            if side * rows[row, column] > side * limit:
                out[row] = mark


@entry(floats(2), floats(2), integers(), floats(1))
def join(surprises: Floats, curves: Floats, starts: Integers, out: Floats) -> None:
    """1 / √p for each row's smallest p-value. The views' curves follow each other."""
    out.fill(np.inf)
    log_p = np.empty(len(out))
    for view in range(len(surprises)):
        log_p_values(surprises[view], curves[starts[view] : starts[view + 1]], log_p)
        for row in range(len(out)):
            out[row] = min(out[row], log_p[row])
    for row in range(len(out)):
        out[row] = math.exp(-out[row] / 2)
