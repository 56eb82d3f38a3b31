"""Stage 4: rank each row's surprise among those of rows that their models had not seen.

`versions` are always the views without each fold, and then the final ones.
"""

from collections.abc import Sequence

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.rows import Rows
from gmm.data.units import Units, effective_size
from gmm.detection.baseline.terms import Baseline
from gmm.detection.calibration import FEW_KNOTS, KNOTS, Calibration, Curve
from gmm.detection.sample import Sample, affordable
from gmm.detection.views import Views

_MISSING_SHARES = (0.15, 0.4, 0.8)  # of a row's cells, at which there is a curve
_MOST_MISSING = 48  # rows with more missing cells use the curve for this many; they cost the cube
_ENOUGH_ROWS = 300  # for a curve; where fewer are complete enough, the most complete stand in
# A row's own rank counts it, which a new row's does not. Half a rank puts them on one footing.
_OWN_RANK = 0.5


def view_curves(versions: Sequence[Views], sample: Sample) -> list[Curve]:
    """Each view's own p-values."""
    if not versions[-1].ensembles:
        return []
    sample = sample[_complete_enough(sample, 0)]
    values, weights = sample.rows.values, sample.rows.frequencies
    n_units = effective_size(sample.units.labels, weights)
    both = (
        _held_out(versions, sample, values),
        versions[-1].score(sample.given, values).surprises[:-1],
    )
    return [Curve.of(0, each, weights, n_units) for each in zip(*both, strict=True)]


def calibrate(versions: Sequence[Views], sample: Sample, rng: np.random.Generator) -> Calibration:
    """The curves of the joined views, of which the final ones have their own curves already.

    The folds' models may have ended at other optima. New rows will fit the final one no better than
    its own rows do, so those bound the p-values from below.
    """
    final, width = versions[-1], sample.rows.values.shape[1]
    slack = _OWN_RANK * np.exp(final.curves[0].log_p[-1]) if final.curves else 0
    complete = sample[_complete_enough(sample, 0)]
    held_out = final.join(_held_out(versions, complete, complete.rows.values), slack)
    in_sample = final.score(complete.given, complete.rows.values).surprises[-1]
    curve, n_units = _curve(complete, 0, [held_out, in_sample])
    curves = [curve]

    counts = {
        min(max(round(share * width), 1), width - 1, _MOST_MISSING)
        for share in (0, *_MISSING_SHARES)
    }
    for n_missing in sorted(counts - {0}):
        used = _complete_enough(sample, n_missing)
        some = sample[np.sort(rng.permutation(used)[: affordable(len(sample))])]
        masked = _masked(some.rows.values, n_missing, rng)
        curves.append(
            _curve(some, n_missing, [final.join(_held_out(versions, some, masked), slack)])[0]
        )

    n_units *= len(sample) / len(complete)
    if sample.units.times is None:
        n_units = effective_size(sample.units.labels, sample.rows.frequencies)
    calibration = Calibration(n_units, curves, sample.n_rows / n_units)
    return calibration.of_joined() if final.ensembles else calibration


def calibrate_pool(
    baseline: Baseline, versions: Sequence[Views], sample: Sample, rng: np.random.Generator
) -> Calibration | None:
    """Each entity's rows as if it were new. Each entity is one unit, and weighs the same."""
    if baseline.entity is None:
        return None
    given = sample.given.copy()
    _, labels, sizes = np.unique(given[:, -1], False, True, True, equal_nan=False)
    given[:, -1] = np.nan
    rows = Rows(baseline.forward(given)[0], sample.rows.schema, 1 / sizes[labels])
    return calibrate(versions, Sample(given, rows, Units(labels, None, sample.units.folds)), rng)


def _curve(sample: Sample, n_missing: int, surprises: Sequence[Floats]) -> tuple[Curve, float]:
    """The curve of these rows, and how many independent observations it rests on."""
    n_units, knots = sample.tail_size(surprises[0]), FEW_KNOTS if n_missing else KNOTS
    rest = 0 if sample.units.times is None else max(1 - n_units / len(sample), 0)
    return Curve.of(n_missing, surprises, sample.rows.frequencies, n_units, knots, rest), n_units


def _held_out(versions: Sequence[Views], sample: Sample, values: Floats) -> Floats:
    """Each view's surprise at each row, by the version without the row's fold."""
    surprises = np.empty((versions[-1].n_views, len(sample)))
    for fold, views in enumerate(versions[:-1]):
        at = sample.units.folds == fold
        surprises[:, at] = views.score(sample.given[at], values[at]).surprises[:-1]
    return surprises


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
