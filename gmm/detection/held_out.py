"""Stage 4: rank each row's surprise among those of rows that their models had not seen."""

from collections.abc import Sequence

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.units import effective_size
from gmm.detection.calibration import FEW_KNOTS, KNOTS, Calibration, Curve
from gmm.detection.sample import Sample, affordable
from gmm.detection.views import Views

_MISSING_SHARES = (0.15, 0.4, 0.8)  # of a row's cells, at which there is a curve
_MOST_MISSING = 48  # rows with more missing cells use the curve for this many; they cost the cube
_ENOUGH_ROWS = 300  # for a curve; where fewer are complete enough, the most complete stand in
# A row's own rank counts it, which a new row's does not. Half a rank puts them on one footing.
_OWN_RANK = 0.5


class HeldOut:
    """A sample, scored by `by_fold`: the views without each fold, and last the final ones.

    The folds' models may have ended at other optima. New rows will fit the final one no better than
    its own rows do, so those bound the p-values from below.
    """

    def __init__(self, by_fold: Sequence[Views], sample: Sample) -> None:
        self._by_fold, self._sample = by_fold, sample
        self._complete = complete = sample[_complete_enough(sample, 0)]
        self._held_out = self._surprises(complete, complete.rows.values)
        self._in_sample = by_fold[-1].score(complete.given, complete.rows.values).surprises[:-1]

    def view_curves(self) -> list[Curve]:
        """Each view's own p-values, if there are several views to join."""
        if not self._by_fold[-1].ensembles:
            return []
        weights, both = self._complete.rows.frequencies, (self._held_out, self._in_sample)
        n_units = effective_size(self._complete.units.labels, weights)
        return [Curve.of(0, each, weights, n_units) for each in zip(*both, strict=True)]

    def calibration(self, final: Views, rng: np.random.Generator) -> Calibration:
        """The p-values of the views as `final` joins them, by number of missing cells."""
        sample, width = self._sample, len(final.sides)
        slack = _OWN_RANK * np.exp(final.curves[0].log_p[-1]) if final.curves else 0
        joined = final.join(self._held_out, slack), final.join(self._in_sample)
        curve, n_units = _curve(self._complete, 0, joined)
        curves, most = [curve], min(width - 1, _MOST_MISSING)
        counts = {min(count, most) for count in (1, *(round(x * width) for x in _MISSING_SHARES))}
        for n_missing in sorted(counts - {0}):
            at = rng.permutation(_complete_enough(sample, n_missing))[: affordable(len(sample))]
            some = sample[np.sort(at)]
            surprises = self._surprises(some, _masked(some.rows.values, n_missing, rng))
            curves.append(_curve(some, n_missing, [final.join(surprises, slack)])[0])

        n_units *= len(sample) / len(self._complete)
        if sample.units.times is None:
            n_units = effective_size(sample.units.labels, sample.rows.frequencies)
        calibration = Calibration(n_units, curves, sample.n_rows / n_units)
        return calibration.of_joined() if final.ensembles else calibration

    def _surprises(self, sample: Sample, values: Floats) -> Floats:
        """Each view's, by the views without each row's fold."""
        surprises = np.empty((self._by_fold[-1].n_views, len(sample)))
        for fold, views in enumerate(self._by_fold[:-1]):
            at = sample.units.folds == fold
            surprises[:, at] = views.score(sample.given[at], values[at]).surprises[:-1]
        return surprises


def _curve(sample: Sample, n_missing: int, surprises: Sequence[Floats]) -> tuple[Curve, float]:
    """The curve of these rows, and how many independent observations it rests on."""
    n_units, knots = sample.tail_size(surprises[0]), FEW_KNOTS if n_missing else KNOTS
    rest = 0 if sample.units.times is None else max(1 - n_units / len(sample), 0)
    return Curve.of(n_missing, surprises, sample.rows.frequencies, n_units, knots, rest), n_units


def _complete_enough(sample: Sample, n_missing: int) -> Integers:
    """The rows from which to draw the curve for so many missing cells."""
    counts = np.isnan(sample.rows.values).sum(axis=1)
    if n_missing and len(alike := np.flatnonzero(counts == n_missing)) >= _ENOUGH_ROWS:
        return alike  # cells really go missing in patterns that random ones do not have
    enough = np.partition(counts, at := min(_ENOUGH_ROWS, len(counts) // 2))[at]
    return np.flatnonzero(counts <= max(n_missing, enough))


def _masked(values: Floats, n_missing: int, rng: np.random.Generator) -> Floats:
    """The rows with random cells removed until each lacks at least `n_missing`."""
    order = np.where(np.isnan(values), -1, rng.random(values.shape))
    return np.where(order <= np.sort(order, axis=1)[:, n_missing - 1, None], np.nan, values)
