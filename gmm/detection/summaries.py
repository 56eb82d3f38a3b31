"""Each feature's distribution in brief, kept for drift tests and plots in place of the rows."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from gmm.arrays import Array, Flags, Floats
from gmm.data.caching import cached_property
from gmm.detection.calibration import Size
from gmm.errors import OptionError

LEAST_ROWS = 5  # no stored number rests on fewer, so that a model gives away no row
QUANTILES = 64
_BINS = 32
_CENTRAL_RANGE = 2.56  # standard deviations that the central 80% of a Gaussian span
ATOM_SHARE = 0.02  # of a column's cells on one value, for that to be a point mass

Share = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[float, Field(ge=-1.8e308, le=1.8e308)]


@dataclass(frozen=True)
class Summary:
    """In the data's own units, or level codes. Shares are of the observed cells."""

    missing: Share
    values: list[Value]  # rising; every level, or else quantiles
    cumulative: list[Share]  # the share at or below each value
    atoms: list[Share]  # the share exactly at each value, where that is a point mass, or else 0
    rows_per_unit: Size  # for this column's mean

    def __post_init__(self) -> None:
        if not 0 < len(self.values) == len(self.cumulative) == len(self.atoms):
            raise OptionError("a feature's summary has lists whose lengths do not match")

    @classmethod
    def of(cls, cells: Floats, weights: Floats, categorical: bool, rows_per_unit: float) -> Self:
        seen = ~np.isnan(cells)
        distinct, index = np.unique(cells[seen], return_inverse=True)
        counts = np.bincount(index, weights[seen])
        cumulative = np.minimum(counts.cumsum() / counts.sum(), 1)
        atoms = np.where(is_atom(counts, counts.sum()), counts / counts.sum(), 0)
        values = (
            distinct if categorical else np.union1d(_knots(distinct, counts), distinct[atoms > 0])
        )
        at = np.maximum(distinct.searchsorted(values, "right") - 1, 0)
        return cls(
            float(weights[~seen].sum() / weights.sum()),
            values.tolist(),
            cumulative[at].tolist(),
            np.where(distinct[at] == values, atoms[at], 0).tolist(),
            rows_per_unit,
        )

    @property
    def constant(self) -> bool:
        return self.atoms[0] == 1

    @cached_property
    def edges(self) -> list[float]:
        """Of a histogram between the outermost values."""
        low, high = self.values[0], self.values[-1]
        step = np.diff(self.values).min() if high > low else max(1, abs(low) * 1e-6)
        bins = min(_BINS, max(len(self.values) // 2, 4))
        if sum(self.atoms) > 0.5 and high - low < 1e4 * step:  # or rounded values would alias
            width = step * np.ceil((high - low + step) / step / _BINS - 1e-6)
            edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
        else:
            margin = max(1e-6 * (high - low), step / 2 * (high == low))
            edges = np.linspace(low - margin, high + margin, bins + 1)
        return list(edges.tolist())

    @property
    def masses(self) -> list[float]:
        """The share in each bin. Between two values, cells are taken to lie evenly."""
        between = np.interp(self.edges, self.values, self.cumulative - np.cumsum(self.atoms))
        exact = np.histogram(self.values, self.edges, weights=self.atoms)[0]
        return list((np.diff(between) + exact).clip(0, 1).tolist())


def is_atom(counts: Array, total: float) -> Flags:
    """Whether a value that so many cells hold is a point mass."""
    return np.asarray(counts >= max(LEAST_ROWS, ATOM_SHARE * total))


def robust_scale(cells: Floats, trim: float = 0.1) -> tuple[float, float]:
    """A column's median, and a standard deviation from its distinct values less `trim` at each end.

    So wild values do not stretch it, and a point mass does not shrink it. It is 0 for a constant.
    """
    cells = np.sort(cells[~np.isnan(cells)].clip(-1e140, 1e140))
    if len(distinct := cells[np.diff(cells, prepend=-np.inf) > 0]) < 2:
        return float(distinct.sum()), 0.0
    cut = min(int(np.ceil(trim * len(distinct))), (len(distinct) - 2) // 2)
    extent = distinct[-1 - cut] - distinct[cut] if cut else np.diff(distinct).min()
    return float(cells[(len(cells) - 1) // 2] + cells[len(cells) // 2]) / 2, float(
        extent / _CENTRAL_RANGE
    )


def spread(cells: Floats) -> float:
    """The same deviation for cells that have no wild value, where each of a few values counts."""
    distinct = np.unique(cells[~np.isnan(cells)])
    low, high = np.interp([0.1, 0.9], np.linspace(0, 1, len(distinct)), distinct)
    return float((high - low) / _CENTRAL_RANGE)


def _knots(distinct: Floats, counts: Array) -> Floats:
    """Quantiles. Each is a value that enough rows hold, or else the mean of rows around it."""
    window = LEAST_ROWS + 1  # even, so that evenly spaced values give none of themselves
    total, ends = counts.sum(), counts.cumsum()
    size = int(np.clip(total // window, 1, QUANTILES + 1))
    starts = np.linspace(0, max(total - window, 0), size)
    ranks = starts[:, None] + (np.arange(window) + 0.5) * min(1, total / window)
    at = ends.searchsorted(ranks).clip(max=len(distinct) - 1)
    middle = at[:, window // 2]
    means = distinct[middle] + ((distinct[at] / 2 - distinct[middle, None] / 2) / window).sum(1) * 2
    return np.asarray(np.where(counts[middle] >= LEAST_ROWS, distinct[middle], means))
