"""From rows to a detector's parts: transform, screen, fit, calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Array, Flags, Integers
from gmm.data.columns import Columns
from gmm.data.rows import Partitioned, Rows
from gmm.data.units import independent_units, shuffled
from gmm.detection import contamination, screening, transforms
from gmm.detection.calibration import Calibration
from gmm.detection.contamination import Panel
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Report, SetAside
from gmm.detection.screening import Screen
from gmm.detection.summaries import Summary, summarize
from gmm.detection.transforms import Transforms
from gmm.fitting.em import Progress
from gmm.fitting.fitter import Fit, Fitter, Policy, sample_size
from gmm.model.mixture import Mixture

_CALIBRATION_ROWS = 65_536
_LISTED_ROWS = 1000
# A detector predicts new rows. So it takes nearly all the regularisation that helps them, and, as
# real data is no mixture, AIC's finer detail where that is more than chance.
POLICY = Policy(most_components=32, doubt=4.5, tolerance=0.001, least_share=1e-6, count_units=True)

Filter = Screen | Panel


@dataclass(frozen=True)
class Preparation:
    """What each partition goes through before EM sees it."""

    transforms: Transforms
    for_fitting: Sequence[Filter]
    for_calibration: Sequence[Filter]

    def apply(self, rows: Rows) -> Rows:
        rows = rows.holding(self.transforms.forward(rows.values)[0])
        kept = _passes(self.for_fitting, rows.values)
        return rows if kept.all() else rows[kept]

    def audit(self, rows: Rows) -> tuple[float, int, Integers]:
        """The fitted rows' total log-Jacobian, how many were not fitted, and the rejected ones."""
        values, log_jacobian = self.transforms.forward(rows.values)
        kept = _passes(self.for_fitting, values)
        aside = np.flatnonzero(~kept)
        rejected = aside[~_passes(self.for_calibration, values[aside])]
        total = 0.0 if log_jacobian is None else float(log_jacobian @ (rows.frequencies * kept))
        return total, len(aside), rows.first_row + rejected


def train(
    data: Partitioned, options: DetectorOptions, progress: Progress
) -> tuple[Mixture, Transforms, Calibration, list[Summary], Report]:
    progress("prepare", 0, None)
    raw = data.draw(max(_CALIBRATION_ROWS, sample_size(options)), options.seed)
    stretch = transforms.choose(raw, options)
    sample = raw.holding(stretch.forward(raw.values)[0])
    screen = screening.against_gross(sample)
    tame = sample[screen.passes(sample.values)]
    if options.tol == "auto" and data.size[0] > 2000:  # no flag depends on less, and it is costly
        options = options.model_copy(update={"tol": 1e-4 if data.size[0] < 100_000 else 2e-3})
    columns = Columns.of(tame, softness=1.5)

    def fitter_of(rows: Rows) -> Fitter:
        return Fitter(rows, options, progress, POLICY, columns)

    preparation = Preparation(stretch, [screen], [screen])
    if options.contamination:
        strict, lenient = _decontaminate(fitter_of(tame), options.contamination)
        preparation = Preparation(stretch, [screen, strict], [screen, lenient])
    fitted = _passes(preparation.for_fitting, sample.values)
    normal = fitted | _passes(preparation.for_calibration, sample.values)

    fitter = fitter_of(sample[fitted])
    fit = fitter.fit(data.derive(preparation.apply))
    if strays := contamination.strays(fit, fitter.sample):  # these stay in the calibration
        preparation = replace(preparation, for_fitting=[*preparation.for_fitting, strays])
        fitter = fitter_of(sample[fitted & strays.passes(sample.values)])
        fit = fitter.fit(data.derive(preparation.apply))
    held_out, units = _cross_fit(fitter, fit.mixture, sample[normal], preparation.for_fitting)
    calibration = Calibration.of(fit.mixture, held_out, units, fitter.rng)

    log_jacobians, n_aside, rejections = zip(*data.map(preparation.audit), strict=True)
    fit = replace(fit, trace=[value + sum(log_jacobians) for value in fit.trace])
    rejected = np.concatenate(rejections)
    set_aside = SetAside(
        n_rows=sum(n_aside), n_rejected=len(rejected), rows=rejected[:_LISTED_ROWS].tolist()
    )
    report = Report(
        **{name: getattr(fit, name) for name in Report.model_fields if hasattr(fit, name)},
        floor=fitter.columns.floor.tolist(),
        criterion=options.criterion,
        set_aside=set_aside,
        warnings=_warnings(fitter, fit, calibration, set_aside, options),
    )
    return fit.mixture, stretch, calibration, summarize(raw, normal), report


def _decontaminate(fitter: Fitter, bound: float) -> tuple[Panel, Panel]:
    """The panels that admit rows to fitting and to calibration."""
    strict = contamination.convene(fitter, bound)
    verdict = _verdict(fitter, strict, bound)
    # Trimming biases a fit, so it is undone where the rows that it would let back in look normal.
    if verdict.explains_tail:
        return verdict.panel, verdict.panel
    # In few columns, the cut's sharp edge can take components of its own and hide that they do.
    second = _verdict(fitter, verdict.panel, bound)
    before, after = verdict.panel.clusters, second.panel.clusters
    simpler = after.n_components <= before.n_components and after.weights.min() > bound
    if verdict.blinds or (simpler and second.explains_tail):
        return second.panel, second.panel
    return strict, verdict.panel


def _verdict(fitter: Fitter, admitted: Panel, bound: float) -> contamination.Verdict:
    core = fitter.survey(fitter.sample[admitted.passes(fitter.sample.values)][:8192], most=12)
    held_out, _ = _cross_fit(fitter, core, fitter.sample, [admitted])
    return contamination.judge(core, held_out, bound)


def _cross_fit(
    fitter: Fitter, like: Mixture, rows: Rows, filters: Sequence[Filter]
) -> tuple[list[tuple[Mixture, Rows]], Integers]:
    """Each fold, with a mixture sized `like` one that is searched for without it; and the units."""
    fitter.stage = "calibrate"
    rows = shuffled(rows, fitter.columns, fitter.rng)
    unit = independent_units(rows, fitter.columns)
    fold = unit % (5 if unit.max() > 500 else 10)
    fitted, held_out = _passes(filters, rows.values), []
    for f in range(fold.max() + 1):
        others = rows[(fold != f) & fitted]  # none if all rows are one unit
        mixture = fitter.refit(others, like.n_components, like.structure) if len(others) else like
        held_out.append((mixture, rows[fold == f]))
    return held_out, unit[np.argsort(fold, kind="stable")]


def _passes(filters: Sequence[Filter], values: Array) -> Flags:
    kept: Flags = np.all([each.passes(values) for each in filters], axis=0)
    return kept


def _warnings(
    fitter: Fitter,
    fit: Fit,
    calibration: Calibration,
    set_aside: SetAside,
    options: DetectorOptions,
) -> list[str]:
    features, columns = fit.mixture.schema.features, fitter.columns
    warnings = [
        f"column {features[j]!r} is constant at {value:.15g}; any other value will be flagged"
        for j, value in zip(
            columns.numeric[columns.constant], columns.means[columns.constant], strict=True
        )
    ]
    if set_aside.n_rejected and not options.contamination:
        warnings.append(
            f"{set_aside.n_rejected} training row(s) with wild values were set aside; see set_aside"
        )
    if (calibration.n_units + 1) * options.false_alarm_rate < 1:
        warnings.append(
            f"{calibration.n_units:.0f} independent row(s) cannot confirm a false-alarm rate of "
            f"{options.false_alarm_rate:g}; the threshold is extrapolated"
        )
    if not fit.converged and options.tol != 0:
        warnings.append(f"EM had not converged after {fit.n_iter} iterations; raise max_iter")
    return warnings
