"""From a detector and a batch to the next version, through the stages of training."""

from dataclasses import replace

import numpy as np

from gmm.arrays import Flags
from gmm.data import units
from gmm.data.rows import Rows
from gmm.data.units import FOLDS, Units
from gmm.detection import diagnostics, screening
from gmm.detection.baseline import estimation
from gmm.detection.held_out import HeldOut
from gmm.detection.report import LISTED_ROWS, SetAside, fit_fields
from gmm.detection.roles import column
from gmm.detection.sample import SAMPLE_ROWS, Sample
from gmm.detection.scorer import Scorer
from gmm.errors import DataError, OptionError
from gmm.fitting.em import Progress
from gmm.monitoring.update import blending
from gmm.monitoring.update.learner import Learner
from gmm.monitoring.update.levels import S, widened

_STAND_INS = 2000  # draws that show the screen where the old rows lay
_UNHEARD_OF = 1e-4  # normal rows under this p-value are too few to change the false-alarm rate
_CLUSTERED = 1.5  # times the batch's rows a unit: training's show that its rows are related too


def update(old: S, batch: Rows, forgetting: float, progress: Progress) -> S:
    if not 0 <= forgetting < 1:
        raise OptionError(f"forgetting must be at least 0 and under 1, not {forgetting}")
    progress("prepare", 0, None)
    batch.draw(1000, old.options.seed)  # refuses a batch that says nothing
    old, kept, report = widened(old, batch.schema), 1 - forgetting, old.report
    rng = np.random.default_rng([old.options.seed, int(report.n_rows) % 2**63])
    batch = batch.holding(batch.values.astype(np.float64, copy=False))
    empty = np.isnan(batch.values[:, : old.baseline.width]).all(axis=1)
    if not len(numbers := np.flatnonzero((batch.frequencies > 0) & ~empty)):
        raise DataError("every cell is missing")
    old, sample = _baseline(old, batch[numbers], kept, rng)
    learner = Learner(old, kept)
    rejected, warnings = _screen(old, sample, kept)
    set_aside = SetAside(
        n_rows=int(kept * report.set_aside.n_rows + rejected.sum()),
        n_rejected=int(kept * report.set_aside.n_rejected + rejected.sum()),
        rows=numbers[rejected][:LISTED_ROWS].tolist(),
    )
    changes = {"set_aside": set_aside, "warnings": warnings}
    if rejected.all():
        return replace(old, report=report.model_copy(update=changes))

    sample = sample[~rejected]
    fit = learner.fit(sample.rows, progress)
    log_jacobian = old.baseline.forward(sample.given)[1]
    total = 0.0 if log_jacobian is None else float(log_jacobian @ sample.rows.frequencies)
    share = sample.rows.size[1] / fit.n_rows

    progress("calibrate", 0, None)
    some, foldable = _in_units(learner, sample, rng)
    by_fold = learner.views(fit.mixture, some, share, rng)
    by_fold[:FOLDS] = by_fold[:FOLDS] if foldable else [old.views] * FOLDS
    # Old p-values come from models that had seen fewer rows, so they fade faster than the rows do.
    fading = 1 - (1 - share) ** 2
    held_out = HeldOut(by_fold, some)
    fresh = zip(old.views.curves, held_out.view_curves(), strict=True)
    views = replace(by_fold[-1], curves=[blending.curves(*pair, fading) for pair in fresh])
    calibration = blending.calibrations(old.calibration, held_out.calibration(views, rng), fading)
    calibration = calibration.of_joined() if old.views.ensembles else calibration

    weights, n_units = sample.rows.frequencies, calibration.n_units
    summaries = blending.summaries(old.summaries, old.schema, sample.given, weights, share, n_units)
    values = old.baseline.without_context(sample.given, sample.rows.values)
    residuals = blending.summaries(old.residuals, old.schema, values, weights, share, n_units)
    changes |= fit_fields(fit, total)
    changes["warnings"] = (
        diagnostics.constants(old.mixture.schema, summaries) + _unnamed(sample) + warnings
    )
    empty_share = np.average(empty, weights=batch.frequencies)
    changes["empty_share"] = float((1 - share) * report.empty_share + share * empty_share)
    changes["contamination"] = (1 - share) * report.contamination + share * rejected.mean()
    return replace(
        old,
        views=views,
        calibration=calibration,
        summaries=summaries,
        residuals=residuals,
        report=report.model_copy(update=changes),
    )


def _baseline(old: S, rows: Rows, kept: float, rng: np.random.Generator) -> tuple[S, Sample]:
    """The detector with the batch's entities, and what its baseline leaves of the batch.

    A row that recurs far more than others do counts once, unless it is a known point mass.
    """
    given, baseline = rows.values, old.baseline
    features = replace(rows, values=given[:, : baseline.width], schema=old.mixture.schema)
    times = units.timeline(
        features, column(given, baseline.time), column(given, baseline.entity), rng
    )
    order, everyone = rng.random(len(rows)) if times is None else times, np.arange(len(rows))
    baseline, values = estimation.updated(baseline, rows, kept, order, everyone)
    atoms = [np.array(each.values)[np.array(each.atoms) > 0] for each in old.summaries]
    new = [
        at
        for at in units.point_masses(features)
        if not all(
            x in known or np.isnan(x)
            for x, known in zip(features.values[at[0]], atoms, strict=True)
        )
    ]
    features = features.weighted(units.counted_once(features, new)) if new else features
    loose = Units(everyone, times, units.stretches(order))
    return replace(old, baseline=baseline), Sample(given, features.holding(values), loose)


def _screen(old: Scorer, sample: Sample, kept: float) -> tuple[Flags, list[str]]:
    """Training's rule, on the batch beside draws that stand for the old rows, and its warnings.

    Draws have lighter tails than real rows, so a row must also be unheard of in the calibration.
    """
    memory, weights = kept * old.report.n_rows, sample.rows.frequencies
    values = np.vstack([sample.rows.values, old.mixture.sample(_STAND_INS, 0)[0]])
    distances = screening.distances(old.mixture, values)
    everyone = np.append(weights, np.full(_STAND_INS, memory / _STAND_INS))
    unheard_of = old.score(sample.given).p_value <= max(1 / (old.n_units + 1), _UNHEARD_OF)

    def remote(bound: float) -> Flags:
        cutoff = screening.cutoff(distances, everyone, bound, tested=weights.sum() / everyone.sum())
        return unheard_of & (distances[: len(sample)] >= cutoff)

    bound = 0 if old.options.contamination == "auto" else old.options.contamination
    rejected, warnings = remote(max(bound, screening.SUSPECT_SHARE)), []
    fates = {"have stretched the components": remote(0.5) & ~rejected}
    fates["were set aside"] = rejected & (not old.options.contamination)
    for fate, rows in fates.items():
        if rows.any():
            warnings.append(
                f"{rows.sum()} row(s) lie far from all earlier ones, and {fate}. "
                "If they are normal, train anew: an update adds no component"
            )
    return rejected, warnings


def _in_units(learner: Learner, sample: Sample, rng: np.random.Generator) -> tuple[Sample, bool]:
    """A sample to calibrate on, and whether its folds keep related rows together."""
    sample = sample[np.sort(rng.permutation(len(sample))[:SAMPLE_ROWS])]
    sample = sample.in_units(learner.columns(sample.rows), rng)[0]
    rows_per_unit = learner.old.calibration.rows_per_unit
    told = sample.rows.groups is not None or sample.units.times is not None
    if told or rows_per_unit <= _CLUSTERED * len(sample) / len(np.unique(sample.units.labels)):
        return sample, True
    labels = np.arange(len(sample)) // round(rows_per_unit)  # unlabelled, but this many
    return replace(sample, units=replace(sample.units, labels=labels)), False


def _unnamed(sample: Sample) -> list[str]:
    schema = sample.rows.schema
    counts = {j: (sample.given[:, j] >= size).sum() for j, size in schema.n_levels.items()}
    return [
        f"{count} row(s) have unnamed new levels of {schema.features[j]!r}"
        for j, count in counts.items()
        if count
    ]
