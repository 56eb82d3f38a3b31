"""The training rows that a detector holds in memory, with what is known of their dependence."""

from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data import serial
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.data.units import Units, effective_size, expand_weights
from gmm.detection.summaries import Summary

SAMPLE_ROWS = 65_536  # enough to confirm a false-alarm rate of 0.01%
_TAIL = 0.03  # the share of rows whose clustering in time stands for that of false alarms
_MOST_CLUSTERING = 2  # times that of all rows, since one incident fills the tail with one run
_SPLITS = np.array([0.03, 0.25, 0.5, 0.75, 0.97])  # quantiles at which drift is typically tested


@dataclass(frozen=True)
class Sample:
    """Rows as given, and as the baseline leaves them when it has not seen them."""

    given: Floats
    rows: Rows
    units: Units

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Array) -> "Sample":
        return Sample(self.given[at], self.rows[at], self.units[at])

    def weighted(self, weights: Floats) -> "Sample":
        return replace(self, rows=self.rows.weighted(weights))

    def in_units(self, columns: Columns, rng: np.random.Generator) -> tuple["Sample", Integers]:
        """With weights expanded and folds that keep units together; and each row's old place."""
        rows, origins = expand_weights(self.rows, columns)
        units = Units.of(rows, columns, self.units[origins].times, rng)
        return Sample(self.given[origins], rows, units), origins

    @property
    def n_rows(self) -> float:
        """The effective size if all rows were independent."""
        return effective_size(np.arange(len(self)), self.rows.frequencies)

    def tail_size(self, surprises: Floats) -> float:
        """The effective size for the tail of the rows' `surprises`."""
        weights = self.rows.frequencies
        size = self.units.effective_size(weights, surprises, serial.autoregressive_effect)
        if self.units.times is None:
            return size
        tail = surprises > np.quantile(surprises, 1 - _TAIL)
        return max(self.units.effective_size(weights, tail), size / _MOST_CLUSTERING)

    def summaries(self, values: Floats, thinning: float) -> list[Summary]:
        """Of each feature in `values`. Each row stands for `thinning` consecutive ones."""
        schema, weights = self.rows.schema, self.rows.frequencies
        return [
            Summary.of(
                cells,
                weights,
                name in schema.levels,
                1 + (self._rows_per_unit(cells) - 1) * thinning,
            )
            for name, cells in zip(schema.features, values.T, strict=False)
        ]

    def _rows_per_unit(self, cells: Floats) -> float:
        """For the distribution of one column's `cells`: the most for any way to split them."""
        splits = [np.isnan(cells)]
        if self.units.times is not None:
            cuts = np.unique(np.sort(cells)[(_SPLITS * (~splits[0]).sum()).astype(int)])
            splits += [cells < cut for cut in cuts] + [cells <= cut for cut in cuts]
        distinct = {int(each.sum()): each for each in reversed(splits)}
        sizes = [self.units.effective_size(self.rows.frequencies, x) for x in distinct.values()]
        return max(self.n_rows / min(sizes), 1)


def affordable(n_rows: int) -> int:
    """How many of the rows a costly step may use: a share, so that it stays a share of the time."""
    return int(np.clip(n_rows // 4, 2048, 16_384))
