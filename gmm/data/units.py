"""Independent units: a row, its copies, a group, or a block of time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmm.arrays import Array, Flags, Floats, Integers
from gmm.data import serial
from gmm.data.columns import Columns
from gmm.data.rows import Rows

FOLDS = 5
_MOST_EXPANDED = 16_384  # rows into which weights are expanded
_MOST_TESTED = 65_536  # rows in which to look for dependence
_DISTINCT_SHARE = 0.05  # with fewer distinct rows, equal ones are chance and not copies
_HEAVY_SHARE, _HEAVY_FACTOR = 0.01, 10  # of all weight, and of a usual row's: a point mass


@dataclass(frozen=True)
class Units:
    """Which rows depend on each other. Arrays run over the rows."""

    labels: Integers  # equal for copies, and for the rows of a group
    times: Floats | None  # the rows' order, if they are a time series
    folds: Integers  # stretches of time, or else whole units dealt at random

    @classmethod
    def of(
        cls, rows: Rows, columns: Columns, times: Floats | None, rng: np.random.Generator
    ) -> Self:
        labels = independent_units(rows, columns)
        if times is None:
            return cls(labels, None, (rng.permutation(labels.max() + 1) % FOLDS)[labels])
        return cls(labels, times, stretches(times))

    def __getitem__(self, at: Array) -> "Units":
        return Units(
            self.labels[at], None if self.times is None else self.times[at], self.folds[at]
        )

    def effective_size(
        self,
        weights: Floats,
        statistic: Array,
        design_effect: Callable[[Floats], float] = serial.design_effect,
    ) -> float:
        """How many independent observations the rows amount to for the mean of `statistic`."""
        if self.times is None:
            return effective_size(self.labels, weights)
        series = statistic[np.argsort(self.times, kind="stable")].astype(np.float64)
        return max(effective_size(np.arange(len(weights)), weights) / design_effect(series), 1)


def timeline(
    rows: Rows, stamps: Floats | None, entities: Floats | None, rng: np.random.Generator
) -> Floats | None:
    """Each row's place in time: by its stamp, or by its position if neighbours are dependent.

    Groups say outright what depends on what, and a table of weights has no order.
    """
    if rows.groups is not None:
        return None
    if stamps is not None and len(np.unique(stamps[:: 1 + len(stamps) // 4096])) > 2 * FOLDS:
        return np.where(np.isnan(stamps), np.nanmin(stamps), stamps)
    if np.ptp(rows.frequencies):
        return None
    # A copy takes its original's place, and each entity's rows are a series of their own.
    cells = rows.values
    _, first, copies = np.unique(_hashes(cells), return_index=True, return_inverse=True)
    owners = np.zeros(len(rows), int) if entities is None else np.nan_to_num(entities).astype(int)
    places = first[copies] if len(first) > _DISTINCT_SHARE * len(rows) else np.arange(len(rows))
    originals = np.unique(places)
    originals = originals[np.argsort(owners[originals], kind="stable")]
    if not serial.is_time_series(cells[originals[:_MOST_TESTED]], rng):
        return None
    sizes, times = np.bincount(owners[originals]), np.empty(len(rows))
    starts, own = sizes.cumsum() - sizes, owners[originals]
    times[originals] = (np.arange(len(own)) - starts[own] + rng.random(len(own))) / sizes[own]
    return times[places]


def stretches(times: Floats) -> Integers:
    """Folds of consecutive rows."""
    return np.quantile(times, np.arange(1, FOLDS) / FOLDS).searchsorted(times)


def point_masses(rows: Rows) -> list[Integers]:
    """For each row that recurs far more than any usual one does, where it stands."""
    _, copies = np.unique(_hashes(rows.values), return_inverse=True)
    heavy = _heavy(np.bincount(copies, rows.frequencies))
    return [np.flatnonzero(copies == each) for each in np.flatnonzero(heavy)]


def counted_once(rows: Rows, masses: list[Integers]) -> Floats:
    """The rows' weights, with each of these point masses as light as an average other row."""
    weights, others = rows.frequencies.copy(), np.ones(len(rows), bool)
    for at in masses:
        others[at] = False
    for at in masses:
        weights[at] = (weights[others].mean() if others.any() else 1) / len(at)
    return weights


def shuffled(rows: Rows, columns: Columns, rng: np.random.Generator) -> Rows:
    """The rows in a random order that depends on their values, not on how they arrived."""
    rows = expand_weights(rows, columns)[0]
    return rows[np.argsort(_keys(rows, columns), kind="stable")[rng.permutation(len(rows))]]


def expand_weights(rows: Rows, columns: Columns) -> tuple[Rows, Integers]:
    """Repeat each weighted row that stands for many ordinary ones, as in a histogram.

    Returns the new rows, and the old row that each came from.
    """
    everyone = np.arange(len(rows))
    if rows.weights is None:
        return rows, everyone
    repeats = np.ceil(rows.weights / max(1, rows.size[1] / _MOST_EXPANDED)).astype(int)
    repeats[~_ordinary(rows, columns, everyone, rows.weights)] = 1
    origins = np.repeat(everyone, repeats)
    return rows.weighted(rows.weights / repeats)[origins], origins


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


def effective_size(units: Integers, weights: Floats) -> float:
    """How many independent observations the units amount to: Kish's effective size."""
    totals = np.bincount(units, weights)
    return float(totals.sum() ** 2 / (totals @ totals))


def _hashes(cells: Floats) -> Array:
    """One number a row, equal for equal rows, whatever their size."""
    bits = np.ascontiguousarray(cells).view(np.uint64)
    odd = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype=np.uint64) * 2 + 1
    return (bits ^ (bits >> np.uint64(32))) @ odd


def _heavy(counts: Array) -> Flags:
    # Not the median, as weights may be skewed; the 1 is for a table of one row's copies.
    usual = np.quantile(np.append(counts, 1), 0.9, method="lower")
    heavy: Flags = (counts >= _HEAVY_SHARE * counts.sum()) & (counts >= _HEAVY_FACTOR * usual)
    return heavy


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
    common = _heavy(counts)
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
