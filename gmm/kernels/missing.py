"""Missing cells, with vectors running along components.

Given a row's o observed cells, its m missing ones have covariance C = inv(P[m, m]) and mean
μ[m] - C P[m, :] (x - μ), where P is the precision. With that mean filled in, the dense kernels
apply, and the marginal density differs from theirs by a factor |2πC|^½. That costs O(m d + m³).

A row that is mostly missing goes through the covariance Σ instead, at O(o² d): with
B = Σ[m, o] inv(Σ[o, o]), the mean is μ[m] + B (x - μ)[o] and C = Σ[m, m] - B Σ[o, m].
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import inlined, inner, leaf
from gmm.kernels.layout import Packed, padded
from gmm.kernels.simd import NARROW, fma, larger, load, log, store, zeros


class MissingCells(NamedTuple):
    """The missing numeric cells of a tile, row by row."""

    starts: Integers  # (rows + 1,) each row's first cell
    rows: Integers  # (cells,)
    columns: Integers  # (cells,)
    means: Floats  # (cells, K padded) conditional means
    variances: Floats  # (cells, K padded) conditional variances
    corrections: Floats  # (rows, K padded) log |2πC|^½
    block: Floats  # (most cells in a row + 1, the same, NARROW) room for one C and one vector


def by_lane(precisions: Floats, blocks: Floats, log_determinants: Floats, k: int) -> Floats:
    """`Packed.precisions` for k components: P on Σ on a line of log |Σ|. If diagonal, P alone."""
    if precisions.ndim == 2:
        stacked = precisions[:, None]
    else:
        last = np.resize(log_determinants, len(blocks)).repeat(blocks.shape[1])
        stacked = np.concatenate([precisions, blocks, last.reshape(len(blocks), 1, -1)], axis=1)
    lanes = np.arange(-(-k // NARROW) * NARROW).clip(max=len(stacked) - 1)
    return np.ascontiguousarray(stacked[lanes].transpose(1, 2, 0))


@inner
def none_missing(model: Packed) -> MissingCells:
    """Empty views, which cost no allocation."""
    index, table = model.columns[:0], model.means[:0]
    return MissingCells(index, index, index, table, table, table, model.whiteners)


@inner
def find_missing(values: Floats, n: int, n_cells: int, n_components: int) -> MissingCells:
    starts = np.empty(n + 1, np.int64)
    rows, columns = np.empty(n_cells + 1, np.int64), np.empty(n_cells + 1, np.int64)
    cell = most = 0
    for t in range(n):
        starts[t] = cell
        for j in range(len(values)):
            rows[cell], columns[cell] = t, j
            cell += math.isnan(values[j, t])
        most = max(most, cell - starts[t])
    starts[n] = cell
    width = padded(n_components, NARROW)
    means, variances = np.empty((n_cells, width)), np.empty((n_cells, width))
    block = np.empty((most + 1, most + 1, NARROW))
    return MissingCells(starts, rows, columns, means, variances, np.empty((n, width)), block)


@leaf
def invert(precisions: Floats, k: int, columns: Integers, first: int, m: int, c: Floats) -> None:
    """Leave C in the lower triangle of c, and log |P[m, m]| in c[m, m], by sweeping -P[m, m]."""
    diagonal = len(precisions) == 1
    for a in range(m):
        for b in range(a if diagonal else 0, a + 1):
            i = 0 if diagonal else columns[first + a]
            store(c, (a, b, 0), load(precisions, (i, columns[first + b], k)) * -1.0)
    log_determinant = zeros()
    for p in range(m):
        pivot = larger(load(c, (p, p, 0)) * -1.0, 1e-300)
        log_determinant += log(pivot)
        inverse = 1.0 / pivot
        if not diagonal and m > 1:
            for a in range(m):
                store(c, (m, a, 0), load(c, (max(a, p), min(a, p), 0)))
            for a in range(m):
                factor = load(c, (m, a, 0)) * inverse
                for b in range(a + 1):
                    store(c, (a, b, 0), fma(factor, load(c, (m, b, 0)), load(c, (a, b, 0))))
                store(c, (a, m, 0), factor)
            for a in range(m):
                store(c, (max(a, p), min(a, p), 0), load(c, (a, m, 0)))
        store(c, (p, p, 0), inverse)
    store(c, (m, m, 0), log_determinant)


@inlined
def is_sparse(m: int, d: int, precisions: Floats) -> bool:
    """Whether Σ is the cheaper way, which it is from about two thirds missing."""
    return len(precisions) > 1 and 2 * (d - m) < m


@inner
def invert_observed(covariances: Floats, k: int, missing: Integers, c: Floats) -> Integers:
    """`invert` Σ[o, o]. Returns the observed columns."""
    observed = np.empty(covariances.shape[1] - len(missing), np.int64)
    a = 0
    for j in range(covariances.shape[1]):
        if a < len(missing) and missing[a] == j:
            a += 1
        else:
            observed[j - a] = j
    invert(covariances, k, observed, 0, len(observed), c)
    return observed


@leaf
def regress(covariances: Floats, k: int, i: int, observed: Integers, c: Floats) -> None:
    """After `invert_observed`, leave the missing column i's line of B in the last line of c."""
    for a in range(len(observed)):
        slope = zeros()
        for b in range(len(observed)):
            inverse = load(c, (max(a, b), min(a, b), 0))
            slope = fma(inverse, load(covariances, (i, observed[b], k)), slope)
        store(c, (len(c) - 1, a, 0), slope)


@leaf
def remaining(covariances: Floats, k: int, i: int, j: int, observed: Integers, c: Floats) -> Any:
    """C[i, j], after `regress` for i."""
    explained = zeros()
    for a in range(len(observed)):
        slope = load(c, (len(c) - 1, a, 0))
        explained = fma(slope, load(covariances, (j, observed[a], k)), explained)
    return load(covariances, (i, j, k)) - explained


@inner
def condition_sparse(
    values: Floats, t: int, k: int, centres: Floats, precisions: Floats, cells: MissingCells
) -> None:
    """`condition` for row t and the components from k on, through Σ."""
    d, c, first = len(centres), cells.block, cells.starts[t]
    covariances, missing = precisions[d:], cells.columns[first : cells.starts[t + 1]]
    observed = invert_observed(covariances, k, missing, c)
    log_determinant = load(covariances, (d, 0, k)) - load(c, (len(observed), len(observed), 0))
    correction = fma(log_determinant, 0.5, 0.5 * len(missing) * math.log(2 * math.pi))
    store(cells.corrections, (t, k), correction)
    for cell, i in enumerate(missing, first):
        regress(covariances, k, i, observed, c)
        mean = load(centres, (i, 0))
        for a, j in enumerate(observed):
            mean = fma(load(c, (len(c) - 1, a, 0)), values[j, t] - load(centres, (j, 0)), mean)
        store(cells.means, (cell, k), mean)
        least = 1.0 / load(precisions, (i, i, k))  # given all other cells; rounding may go below
        variance = remaining(covariances, k, i, i, observed, c)
        store(cells.variances, (cell, k), larger(variance, least))


@inner
def condition(
    values: Floats, n: int, means: Floats, precisions: Floats, cells: MissingCells
) -> None:
    """Work out the conditional distribution of every missing cell under every component."""
    n_components, d = means.shape
    starts, columns, c = cells.starts, cells.columns, cells.block
    fills, variances, corrections = cells.means, cells.variances, cells.corrections
    diagonal = len(precisions) == 1
    centres, centred = np.empty((d, NARROW)), np.empty((d, NARROW))
    for k in range(0, n_components, NARROW):
        for j in range(d):
            for lane in range(NARROW):
                centres[j, lane] = means[min(k + lane, n_components - 1), j]
        for t in range(n):
            first, m = starts[t], starts[t + 1] - starts[t]
            if m == 0:
                store(corrections, (t, k), zeros())
                continue
            if is_sparse(m, d, precisions):
                condition_sparse(values, t, k, centres, precisions, cells)
                continue
            invert(precisions, k, columns, first, m, c)
            correction = fma(load(c, (m, m, 0)), -0.5, 0.5 * m * math.log(2 * math.pi))
            store(corrections, (t, k), correction)
            if not diagonal:
                for j in range(d):
                    store(centred, (j, 0), values[j, t] - load(centres, (j, 0)))
                for a in range(m):
                    store(centred, (columns[first + a], 0), zeros())
                for a in range(m):
                    i, pull = columns[first + a], zeros()
                    for j in range(d):
                        pull = fma(load(precisions, (i, j, k)), load(centred, (j, 0)), pull)
                    store(c, (m, a, 0), pull)
            for a in range(m):
                shift = zeros()
                for b in range(0 if diagonal else m):
                    shift = fma(load(c, (max(a, b), min(a, b), 0)), load(c, (m, b, 0)), shift)
                store(fills, (first + a, k), load(centres, (columns[first + a], 0)) - shift)
                store(variances, (first + a, k), load(c, (a, a, 0)))


@inlined
def fill(values: Floats, k: int, rows: Integers, columns: Integers, means: Floats) -> None:
    """Write component k's conditional means into the missing cells."""
    for cell in range(len(means)):
        values[columns[cell], rows[cell]] = means[cell, k]


@inner
def add_uncertainty(
    joint: Floats, n: int, precisions: Floats, cells: MissingCells, out: Floats
) -> None:
    """Add each row's responsibility × C to `out`, which is shaped like P."""
    n_components = len(joint) - 1
    starts, columns, c = cells.starts, cells.columns, cells.block
    diagonal, d = len(precisions) == 1, precisions.shape[1]
    covariances = precisions[d:]
    responsibilities = np.zeros((n, out.shape[2]))
    for k in range(n_components):
        for t in range(n):
            responsibilities[t, k] = joint[k, t]
    for k in range(0, n_components, NARROW):
        for t in range(n):
            first, m = starts[t], starts[t + 1] - starts[t]
            weight = load(responsibilities, (t, k))
            if is_sparse(m, d, precisions):
                missing = columns[first : first + m]
                observed = invert_observed(covariances, k, missing, c)
                for a, i in enumerate(missing):
                    regress(covariances, k, i, observed, c)
                    for j in missing[: a + 1]:
                        entry = remaining(covariances, k, i, j, observed, c)
                        store(out, (i, j, k), fma(weight, entry, load(out, (i, j, k))))
            elif m:
                invert(precisions, k, columns, first, m, c)
                for a in range(m):
                    for b in range(a if diagonal else 0, a + 1):
                        at = (0 if diagonal else columns[first + a], columns[first + b], k)
                        store(out, at, fma(weight, load(c, (a, b, 0)), load(out, at)))
