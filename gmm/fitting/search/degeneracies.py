"""What keeps a search from places where the likelihood is unbounded and says nothing of clusters.

The final run of EM is on the real rows, without a penalty.
"""

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.model.covariance import eigh

_TALL = 5  # times the next value's rows; rounding alone seldom makes the last value so common
_PAIRS = 2000  # of rows, to tell in which directions rows differ
_FLAT = 1e-6  # the share of their differences' squares below which a direction is flat
_THICKNESS = 0.03  # standard deviations: far more than a search's regularisation adds


def size_penalties(counts: Floats, least_rows: float) -> Floats:
    """More than each component can gain by sitting on too few rows to have a shape."""
    penalties: Floats = 10 * (counts + 1) * np.maximum(least_rows - counts, 0)
    return penalties


def thickened(rows: Rows, columns: Columns, rng: np.random.Generator) -> Rows:
    """With noise across any plane on which all rows lie, as when one column is the sum of others.

    Across it, each candidate's density would be whatever its regularisation made it. Each pair of
    rows has an equal say in finding it, or else far clusters would seem to lie on a line.
    """
    varying = columns.numeric[~columns.constant]
    scales = columns.variances[~columns.constant] ** 0.5
    steps = np.diff(rows.values[:_PAIRS, varying], axis=0) / scales
    lengths = np.linalg.norm(steps, axis=1)
    directions = steps[lengths > 0] / lengths[lengths > 0, None]
    if len(directions) <= 2 * len(varying):  # too few rows lie on a plane in any case
        return rows
    spectrum, axes = eigh(directions.T @ directions / len(directions))
    if not (flat := axes[:, spectrum < _FLAT]).size:
        return rows
    values = rows.values.copy()
    values[:, varying] += rng.normal(0, _THICKNESS, (len(rows), flat.shape[1])) @ flat.T * scales
    return rows.holding(values)


def uncensored(rows: Rows, numeric: Integers) -> Rows:
    """Each pile at a floor or ceiling spread past it, as the mirror image of the rows beside it.

    A Gaussian on a pile has a likelihood that no real cluster can match. Spread out, the pile is
    the tail of the rows that it adjoins, or a cluster like any other if it lies apart.
    """
    values = rows.values.copy()
    for side, end in ((1, np.fmin), (-1, np.fmax)):
        at_end = (values == end.reduce(values)).sum(axis=0)
        for j in numeric[at_end[numeric] > _TALL]:
            values[:, j] = side * _spread_below(side * values[:, j])
    return rows.holding(values)


def _spread_below(cells: Floats) -> Floats:
    floor = np.fmin.reduce(cells)
    pile, others = np.flatnonzero(cells == floor), cells[cells > floor]
    if len(others) and len(pile) > _TALL * (others == others.min()).sum():
        nearest = np.sort(others)[: len(pile)]
        # Evenly, but out of order: a cell's depth must not follow the row's place.
        ranks = np.random.default_rng(0).permutation(len(pile)) * len(nearest) // len(pile)
        cells[pile] -= nearest[ranks] - nearest[0]
    return cells
