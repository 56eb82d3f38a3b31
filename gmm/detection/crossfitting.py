"""Stage 4: rank each row's surprise among those of rows that their models had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data import serial
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.data.units import Units, effective_size, written_out
from gmm.detection.calibration import FEW_KNOTS, KNOTS, Calibration, Curve
from gmm.detection.views import Views

SAMPLE_ROWS = 65_536  # enough to confirm a false-alarm rate of 0.01%
_MISSING_SHARES = (0.15, 0.3, 0.5, 0.8)  # of a row's cells, at which there is a curve
_MOST_GAPS = 48  # rows with more use the curve for this many; a row costs its gaps cubed
_ENOUGH_ROWS = 300  # for a curve; where fewer have so few gaps, those with the fewest stand in
_TAIL = 0.03  # the share of rows whose clustering in time stands for that of false alarms
_SPLITS = np.array([0.03, 0.25, 0.5, 0.75, 0.97])  # quantiles of a column
_MOST_CLUSTERING = 2  # times that of all rows
# A row's own rank counts it, which a new row's does not. Half a rank puts them on one footing.
_OWN_RANK = 0.5


@dataclass(frozen=True)
class Sample:
    """Rows in memory, as given and as the baseline leaves them when it has not seen them."""

    given: Floats
    rows: Rows
    units: Units

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Array) -> "Sample":
        return Sample(self.given[at], self.rows[at], self.units[at])

    def in_units(self, columns: Columns, rng: np.random.Generator) -> tuple["Sample", Integers]:
        """With weights expanded and folds that keep units together; and each row's old place."""
        rows, origins = written_out(self.rows, columns)
        units = Units.of(rows, columns, self.units[origins].times, rng)
        return Sample(self.given[origins], rows, units), origins

    def rows_per_unit(self, cells: Floats) -> float:
        """For the distribution of one column's `cells`: the most for any way to split them."""
        weights, splits = self.rows.frequencies, [np.isnan(cells)]
        if self.units.times is not None:
            cuts = np.unique(np.sort(cells)[(_SPLITS * (~splits[0]).sum()).astype(int)])
            splits += [cells < cut for cut in cuts] + [cells <= cut for cut in cuts]
        distinct = {int(each.sum()): each for each in reversed(splits)}
        n_units = min(self.units.size(weights, each) for each in distinct.values())
        return max(effective_size(np.arange(len(self)), weights) / n_units, 1)

    def weighted(self, weights: Floats) -> "Sample":
        return replace(self, rows=self.rows.weighted(weights))

    def curve(self, n_missing: int, surprises: Sequence[Floats]) -> Curve:
        n_units, knots = self.size(surprises[0]), FEW_KNOTS if n_missing else KNOTS
        rest = 0 if self.units.times is None else max(1 - n_units / len(self), 0)
        return Curve.of(n_missing, surprises, self.rows.frequencies, n_units, knots, rest)

    def size(self, surprises: Floats) -> float:
        """How many independent observations the rows are worth in the tail of their `surprises`."""
        weights, tail = self.rows.frequencies, surprises > np.quantile(surprises, 1 - _TAIL)
        # One incident fills the tail with one run, however independent the other rows are.
        at_least = self.units.size(weights, surprises, serial.memory) / _MOST_CLUSTERING
        return max(self.units.size(weights, tail), at_least)


def affordable(n_rows: int) -> int:
    """How many of the rows a costly step may use: a share, so that it stays a share of the time."""
    return int(np.clip(n_rows // 4, 2048, 16_384))


def view_curves(versions: Sequence[Views], sample: Sample) -> list[Curve]:
    """Each view's own p-values. `versions` has one without each fold, then the final one."""
    if not versions[-1].ensembles:
        return []
    sample = sample[_with_few_gaps(sample, 0)]
    surprises = _held_out(versions, sample, sample.rows.values)
    weights = sample.rows.frequencies
    n_units = effective_size(sample.units.labels, weights)
    final = versions[-1].evaluate(sample.given, sample.rows.values).surprises
    return [Curve.of(0, each, weights, n_units) for each in zip(surprises, final, strict=True)]


def calibrate(versions: Sequence[Views], sample: Sample, rng: np.random.Generator) -> Calibration:
    """The curves of the joined views, of which the last of `versions` has its own curves already.

    The folds' models may have ended at other optima. New rows will fit the final one no better than
    its own rows do, so those bound the p-values from below.
    """
    final, width = versions[-1], sample.rows.values.shape[1]
    slack = _OWN_RANK * np.exp(final.curves[0].log_p[-1]) if final.curves else 0
    counts = {min(round(share * width), width - 1, _MOST_GAPS) for share in _MISSING_SHARES}
    curves = []
    for n_missing in sorted({0, min(1, width - 1), *counts}):
        used = _with_few_gaps(sample, n_missing)
        if n_missing and len(used) > affordable(len(sample)):
            used = np.sort(rng.choice(used, affordable(len(sample)), replace=False))
        own = sample[used]
        values = _masked(own.rows.values, n_missing, rng)
        surprises = [final.join(_held_out(versions, own, values), slack)]
        if not n_missing:
            surprises.append(final.join(final.evaluate(own.given, values).surprises))
        curves.append(own.curve(n_missing, surprises))
        if n_missing:
            continue
        n_units = own.size(surprises[0])
        if sample.units.times is None:
            n_units = effective_size(sample.units.labels, sample.rows.frequencies)
        else:
            n_units *= len(sample) / len(own)
    n_rows = effective_size(np.arange(len(sample)), sample.rows.frequencies)
    calibration = Calibration(n_units, curves, n_rows / n_units)
    return calibration.of_joined() if final.ensembles else calibration


def _held_out(versions: Sequence[Views], sample: Sample, values: Floats) -> Floats:
    folds = [np.flatnonzero(sample.units.folds == f) for f in range(len(versions) - 1)]
    parts = [
        x.evaluate(sample.given[at], values[at]).surprises
        for x, at in zip(versions, folds, strict=False)
    ]
    return np.ascontiguousarray(np.hstack(parts)[:, np.argsort(np.concatenate(folds))])


def _with_few_gaps(sample: Sample, n_missing: int) -> Integers:
    gaps = np.isnan(sample.rows.values).sum(axis=1)
    if n_missing and len(alike := np.flatnonzero(gaps == n_missing)) >= _ENOUGH_ROWS:
        return alike  # real gaps follow patterns that random ones do not
    enough = np.partition(gaps, at := min(_ENOUGH_ROWS, len(gaps) // 2))[at]
    return np.flatnonzero(gaps <= max(n_missing, enough))


def _masked(values: Floats, n_missing: int, rng: np.random.Generator) -> Floats:
    """The rows with random cells removed until each has at least `n_missing` gaps."""
    if not n_missing:
        return values
    order = np.where(np.isnan(values), -1, rng.random(values.shape))
    return np.where(order <= np.sort(order, axis=1)[:, n_missing - 1, None], np.nan, values)
