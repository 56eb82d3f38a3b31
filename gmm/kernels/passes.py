"""Passes over rows: one E-step a tile, whose results are returned or summed.

Each pass returns the number of missing cells that it met, or one of the codes below.
"""

import math

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.kernels import dense
from gmm.kernels.jit import entry, floats, inner
from gmm.kernels.layout import LIMIT, PACKED, TILE, Packed, Tile, new_tile, padded, scratch
from gmm.kernels.missing import (
    MissingCells,
    add_uncertainty,
    condition,
    fill,
    find_missing,
    none_missing,
)
from gmm.kernels.simd import NARROW

INFINITE = -1
NEEDS_PRECISIONS = -2
ROWS = floats(2, "A")


@inner
def transpose(rows: Floats, columns: Integers, values: Floats) -> int:
    """Copy the numeric columns into the tile. Returns the number of NaNs, or INFINITE."""
    last = len(values) - 1
    for a in range(0, len(values), 4):  # neighbouring columns share a cache line
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        ja, jb, jc, jd = columns[a], columns[b], columns[c], columns[d]
        for t in range(len(rows)):
            values[a, t], values[b, t] = rows[t, ja], rows[t, jb]
            values[c, t], values[d, t] = rows[t, jc], rows[t, jd]
    n_missing = 0
    for j in range(len(values)):
        unusual = 0
        for t in range(len(rows)):
            unusual += not abs(values[j, t]) <= LIMIT
            n_missing += math.isnan(values[j, t])
        for t in range(len(rows) if unusual else 0):
            if abs(values[j, t]) > LIMIT:
                if math.isinf(values[j, t]):
                    return INFINITE
                values[j, t] = math.copysign(LIMIT, values[j, t])
    return n_missing


@inner
def find_levels(rows: Floats, columns: Integers, d: int) -> Integers:
    """Each categorical cell's line in the table of levels; -1 where it is missing."""
    c = (len(columns) - d) // 2
    levels = np.empty((len(rows), c), np.int64)
    for i in range(c):
        first, unseen = columns[d + c + i], columns[d + c + i + 1] - 1
        for t in range(len(rows)):
            code = rows[t, columns[d + i]]
            known = 0 <= code < unseen - first and code == np.floor(code)
            levels[t, i] = first + int(code) if known else -1 if math.isnan(code) else unseen
    return levels


@inner
def log_joints(rows: Floats, model: Packed, tile: Tile) -> tuple[int, MissingCells, Integers]:
    """Leave the log joint densities of at most TILE rows in `tile.joint`."""
    n, (n_components, d) = len(rows), model.means.shape
    (values, joint), (columns, means, whiteners, offsets, log_levels, precisions) = tile, model
    n_missing = transpose(rows, columns, values)
    missing = (
        find_missing(values, n, n_missing, n_components) if n_missing > 0 else none_missing(model)
    )
    levels = find_levels(rows, columns, d)
    if n_missing < 0 or (n_missing and not precisions.size):
        return n_missing if n_missing < 0 else NEEDS_PRECISIONS, missing, levels
    if n_missing:
        condition(values, n, means, precisions, missing)
    for k in range(n_components):
        if n_missing:
            fill(values, k, missing.rows, missing.columns, missing.means)
        if n > NARROW:
            dense.log_joint(values, n, k, means, whiteners, offsets[k], joint)
        else:
            dense.log_joint_of_few(values, n, k, means, whiteners, offsets[k], joint)
        for t in range(len(missing.corrections)):
            joint[k, t] += missing.corrections[t, k]
    for i in range(levels.shape[1]):
        for t in range(n):
            n_missing += levels[t, i] < 0
            for k in range(n_components if levels[t, i] >= 0 else 0):
                joint[k, t] += log_levels[levels[t, i], k]
    return n_missing, missing, levels


@entry(ROWS, PACKED, floats(1), floats(2), floats(3))
def score(
    rows: Floats, model: Packed, log_density: Floats, responsibilities: Floats, cells: Floats
) -> int:
    """Score each row. `cells`, unless empty, takes three arrays of `MissingCells`, by cell."""
    n_components = len(model.means)
    tile = new_tile(model, len(rows))
    joint = tile.joint
    n_missing = cell = 0
    for start in range(0, len(rows), TILE):
        part = rows[start : start + TILE]
        found, missing, _ = log_joints(part, model, tile)
        if found < 0:
            return found
        n_missing += found
        dense.normalize(joint, len(part))
        for t in range(len(part)):
            log_density[start + t] = joint[n_components, t]
        for k in range(responsibilities.shape[1]):
            for t in range(len(part)):
                responsibilities[start + t, k] = joint[k, t]
        for i in range(len(missing.means) if len(cells) else 0):
            for k in range(n_components):
                cells[cell, 0, k], cells[cell, 1, k] = missing.means[i, k], missing.variances[i, k]
                cells[cell, 2, k] = missing.corrections[missing.rows[i], k]
            cell += 1
    return n_missing


@entry(ROWS, PACKED, floats(1, "A"), floats(3), floats(2), floats(1))
def accumulate(
    rows: Floats,
    model: Packed,
    weights: Floats,
    moments: Floats,
    level_counts: Floats,
    log_likelihood: Floats,
) -> int:
    """Write the rows' sufficient statistics to the last three arguments; no weights means all 1.

    `moments[k]` is Σ r (x - μ, 1)(x - μ, 1)ᵀ, padded to a multiple of 3. For
    a diagonal model it has two lines: that matrix's diagonal, and its last line.
    """
    n_components, d = model.means.shape
    means, precisions = model.means, model.precisions
    moments.fill(0.0)
    level_counts.fill(0.0)
    log_likelihood.fill(0.0)
    tile = new_tile(model, len(rows))
    values, joint = tile
    weight, centred = scratch(1, len(rows)), scratch(padded(d + 1, 3), len(rows))
    active_rows = np.empty(TILE + 1, np.int64)
    uncertainty = np.zeros(precisions[:d].shape)
    n_missing = 0
    for start in range(0, len(rows), TILE):
        part = rows[start : start + TILE]
        n = len(part)
        found, missing, levels = log_joints(part, model, tile)
        if found < 0:
            return found
        n_missing += found
        dense.normalize(joint, len(part))
        for t in range(weight.shape[1]):
            weight[0, t] = t < n
        for t in range(n if len(weights) else 0):
            weight[0, t] = weights[start + t]
        log_likelihood[0] += dense.dot(joint, n, n_components, weight)
        for k in range(n_components):
            active = dense.weigh(joint, n, k, weight)
            if not active:
                continue
            fill(values, k, missing.rows, missing.columns, missing.means)
            if model.whiteners.shape[1] == 1:
                dense.add_diagonal_moments(values, n, k, means, joint, moments)
            elif d >= 8 and active * (d + 12) < n * d:  # gathering a row costs ~12 Gram columns
                m = dense.centre_active(values, n, k, means, joint, centred, active_rows)
                dense.add_gram(centred, m, k, moments)
            else:
                dense.centre(values, n, k, means, joint, centred)
                dense.add_gram(centred, n, k, moments)
        if len(missing.means):
            add_uncertainty(joint, n, precisions, missing, uncertainty)
        for i in range(levels.shape[1]):
            for t in range(n):
                for k in range(n_components if levels[t, i] >= 0 else 0):
                    level_counts[levels[t, i], k] += joint[k, t]
    for i in range(len(uncertainty)):
        for j in range(d):
            for k in range(n_components):
                moments[k, i, j] += uncertainty[i, j, k]
    for k in range(0 if model.whiteners.shape[1] == 1 else n_components):
        for i in range(d):
            for j in range(i):
                moments[k, j, i] = moments[k, i, j]
    return n_missing
