"""Keep a few wild values from setting a column's scale."""

import itertools
from dataclasses import dataclass

import numpy as np

from gmm.arrays import Array, Flags, Floats
from gmm.data.rows import Rows

_TRIM = 0.02  # of a column at each end, and so the largest share of gross rows that is noticed
_REACH = 3  # how many times the rest's range a gross value lies outside it


@dataclass(frozen=True)
class Screen:
    """Which rows to fit, by their values in the mixture's units."""

    low: Floats
    high: Floats

    def passes(self, values: Array) -> Flags:
        return np.asarray(~((values < self.low) | (values > self.high)).any(axis=1))


def against_gross(rows: Rows) -> Screen:
    """Bounds that only a few wild values, such as a mistyped 1e9, lie outside."""
    width = rows.values.shape[1]
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    for j in set(range(width)) - set(rows.schema.n_levels):
        seen = ~np.isnan(rows.values[:, j])
        low[j], high[j] = bounds(rows.values[seen, j].clip(-1e140, 1e140), rows.frequencies[seen])
    screen = Screen(low, high)
    # More than a few rows are a heavy tail or a cluster, unless they are absurdly far out.
    total = rows.size[1]
    for widening in itertools.count():
        allowed = max(2, min(_TRIM * total, 5 + 0.004 * total if widening < 3 else total))
        if rows.frequencies @ ~screen.passes(rows.values) <= allowed or (high - low).min() > 1e100:
            break
        reach = np.where(np.isfinite(high), high - low, 0)
        screen = Screen(low := low - reach, high := high + reach)
    return screen


def bounds(cells: Floats, weights: Floats) -> tuple[float, float]:
    """One column's limits, a few ranges out from all but its outermost cells."""
    values, index = np.unique(cells, return_inverse=True)
    counts = np.bincount(index, weights)
    if len(cells) < 6 or len(values) < 3:
        return -1e100, 1e100
    if counts.max() > 0.5 * counts.sum():  # judge a sparse column by its other values
        counts[counts.argmax()] = 2 * max(1, _TRIM * (counts.sum() - counts.max())) + 1
    total, cumulative = counts.sum(), counts.cumsum()
    trim = max(1 + (total >= 20), _TRIM * total)
    low = values[min(cumulative.searchsorted(trim, "right"), len(values) - 1)]
    high = values[cumulative.searchsorted(total - trim - 1e-9 * total)]
    if not high > low:
        return -1e100, 1e100
    reach = (high - low) * (_REACH + 100 / total)
    return max(low - reach, -1e100), min(high + reach, 1e100)
