"""Order and divide rows so that related ones stay together."""

import numpy as np

from gmm.arrays import Array, Flags, Floats, Integers
from gmm.data.columns import Columns
from gmm.data.rows import Rows

_MOST_PIECES = 16_384


def shuffled(rows: Rows, columns: Columns, rng: np.random.Generator) -> Rows:
    """The rows in a random order that depends on their values, not on how they arrived."""
    rows = written_out(rows, columns)[0]
    return rows[np.argsort(_keys(rows, columns), kind="stable")[rng.permutation(len(rows))]]


def written_out(rows: Rows, columns: Columns) -> tuple[Rows, Integers]:
    """Repeat each weighted row that stands for many ordinary ones, as in a histogram.

    Returns the new rows, and the old row that each came from.
    """
    everyone = np.arange(len(rows))
    if rows.weights is None:
        return rows, everyone
    pieces = np.ceil(rows.weights / max(1, rows.size[1] / _MOST_PIECES)).astype(int)
    pieces[~_ordinary(rows, columns, everyone, rows.weights)] = 1
    origins = np.repeat(everyone, pieces)
    return rows.weighted(rows.weights / pieces)[origins], origins


def count_distinct(rows: Rows, columns: Columns) -> int:
    return len(np.unique(_keys(rows, columns)))


def independent_units(rows: Rows, columns: Columns) -> Integers:
    """Number the independent units 0, 1, …: a group's rows are one, and so are copies of a row.

    For shuffled rows, a unit's number modulo n deals it to one of n folds.

    Equal rows are not copies where chance explains them, as in a table of a few categories:
    holding out all of them would make a common row look new.
    """
    _, first, copies, counts = np.unique(_keys(rows, columns), True, True, True)
    if len(first) < len(rows):
        natural = _ordinary(rows, columns, first, np.bincount(copies, rows.frequencies))[copies]
        copies = np.where(natural, len(counts) + np.arange(len(rows)), copies)
    if rows.groups is not None:
        labels = rows.groups.astype(str) if rows.groups.dtype == object else rows.groups
        copies = _joined(copies, np.unique(labels, return_inverse=True, equal_nan=False)[1])
    _, first, numbers = np.unique(copies, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]  # by first appearance


def worth(units: Integers, weights: Floats) -> float:
    """How many independent observations the units amount to: Kish's effective size."""
    totals = np.bincount(units, weights)
    return float(totals.sum() ** 2 / (totals @ totals))


def _keys(rows: Rows, columns: Columns) -> Floats:
    """One number a row, equal for equal rows, whose order does not depend on units."""
    values = rows.values.copy()
    values[:, columns.numeric] -= columns.means
    values[:, columns.numeric] /= np.sqrt(columns.variances)
    values[np.isnan(values)] = -np.pi
    values *= np.random.default_rng(0).uniform(1, 2, values.shape[1])
    keys: Floats = values.sum(axis=1)
    return keys


def _ordinary(rows: Rows, columns: Columns, distinct: Integers, counts: Array) -> Flags:
    """Whether a new row may well equal each of the `distinct` rows, seen `counts` times."""
    weights, total = rows.frequencies, rows.size[1]
    usual = np.quantile(counts, 0.9, method="lower")  # not the median: weights may be skewed
    common: Flags = (counts >= 0.01 * total) & (counts >= 10 * usual)
    if not columns.on_grid.all():
        return common
    expected = np.full(len(distinct), total)
    for cells in rows.values.T:
        codes = np.unique(cells, return_inverse=True)[1]
        expected *= np.bincount(codes, weights)[codes[distinct]] / total
    return common | (expected >= 0.5)


def _joined(first: Integers, second: Integers) -> Integers:
    """Labels for the finest partition in which rows that share either label stay together."""
    from scipy.sparse import coo_array, csgraph

    second = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][first].astype(np.int64)
