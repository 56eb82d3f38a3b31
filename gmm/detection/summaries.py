"""Each feature's distribution in brief, kept for drift tests and plots in place of the rows."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.errors import OptionError

_KNOTS, _BINS = 64, 48

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Summary:
    """In the data's own units, or level codes. Shares are of the observed cells."""

    missing: Share
    values: list[float]  # rising; all of them if there are few, else quantiles
    cumulative: list[Share]  # the share at or below each value
    edges: list[float]  # of a histogram, which may leave out the far tails
    masses: list[Share]

    def __post_init__(self) -> None:
        if not (
            0 < len(self.values) == len(self.cumulative)
            and len(self.edges) == len(self.masses) + 1 > 1
        ):
            raise OptionError("a feature's summary has lists whose lengths do not match")

    @classmethod
    def of(cls, cells: Floats, weights: Floats, categorical: bool) -> Self:
        seen = ~np.isnan(cells)
        values, index = np.unique(cells[seen], return_inverse=True)
        shares = np.bincount(index, weights[seen]) / weights[seen].sum()
        cumulative = np.minimum(shares.cumsum(), 1)

        def at(levels: Floats | list[float]) -> Integers:
            return np.asarray(cumulative.searchsorted(levels).clip(max=len(values) - 1))

        few = categorical or len(values) <= _KNOTS
        kept = np.arange(len(values)) if few else np.unique(at(np.linspace(0, 1, _KNOTS + 1)))
        low, high = values[at([0.002, 0.998])]
        step = np.diff(values).min() if len(values) > 1 else max(1, abs(low) * 1e-6)
        bins = min(_BINS, max(8, int(2 * seen.sum() ** 0.4)))
        if high - low < 1e4 * step:  # whole steps a bin, or rounded values would alias
            width = step * np.ceil((high - low + step) / step / bins - 1e-6)
            edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
        else:
            edges = np.linspace(low, high, bins + 1)
        masses = np.histogram(values, edges, weights=shares)[0].clip(0, 1)
        missing = float(weights[~seen].sum() / weights.sum())
        return cls(
            missing,
            values[kept].tolist(),
            cumulative[kept].tolist(),
            edges.tolist(),
            masses.tolist(),
        )


def summarize(rows: Rows, normal: Flags) -> list[Summary]:
    """Of the normal rows, except for a column whose only values are in the others."""
    summaries = []
    for name, cells in zip(rows.schema.features, rows.values.T, strict=True):
        used = normal | np.isnan(cells[normal]).all()
        summaries.append(
            Summary.of(cells[used], rows.frequencies[used], name in rows.schema.levels)
        )
    return summaries
