"""From rows to a detector's parts: transform, screen, fit, calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from gmm import folds
from gmm.arrays import Integers
from gmm.detection import screening, transforms
from gmm.detection.calibration import Calibration
from gmm.detection.report import Report, SetAside
from gmm.detection.screening import Screen
from gmm.detection.summaries import Summary, summarize
from gmm.detection.transforms import Transforms
from gmm.em import Progress
from gmm.fitting import Fit, Fitter, sample_size
from gmm.mixture import Mixture
from gmm.options import DetectorOptions
from gmm.rows import Partitioned, Rows

_CALIBRATION_ROWS = 65_536
_LISTED_ROWS = 1000
TUNING = {"tolerance": 0.0, "least_share": 1e-6}


def train(
    data: Partitioned, options: DetectorOptions, progress: Progress
) -> tuple[Mixture, Transforms, Calibration, list[Summary], Report]:
    progress("prepare", 0, None)
    raw = data.draw(max(_CALIBRATION_ROWS, sample_size(options)), options.seed)
    stretch = transforms.choose(raw, options)
    sample = raw.holding(stretch.forward(raw.values)[0])
    screen = screening.against_gross(sample)
    kept = screen.passes(sample.values)
    fitter = Fitter(sample[kept], _resolved(options, data), progress, **TUNING)

    preparation = Preparation(stretch, screen)
    fit = fitter.fit(data.derive(preparation.apply))
    fitter.stage = "calibrate"
    calibration = _calibrate(fitter, fit.mixture)

    audits = list(data.map(preparation.audit))
    aside = np.concatenate([rows for _, rows in audits])
    fit = replace(
        fit, trace=[value + sum(jacobian for jacobian, _ in audits) for value in fit.trace]
    )
    set_aside = SetAside(
        n_rows=len(aside), n_rejected=len(aside), rows=aside[:_LISTED_ROWS].tolist()
    )
    warnings = _warnings(fitter, fit, calibration, set_aside, options)
    return (
        fit.mixture,
        stretch,
        calibration,
        summarize(raw[kept]),
        report(fit, options, set_aside, warnings),
    )


@dataclass(frozen=True)
class Preparation:
    """What each partition goes through before EM sees it."""

    transforms: Transforms
    screen: Screen

    def apply(self, rows: Rows) -> Rows:
        rows = rows.holding(self.transforms.forward(rows.values)[0])
        kept = self.screen.passes(rows.values)
        return rows if kept.all() else rows[kept]

    def audit(self, rows: Rows) -> tuple[float, Integers]:
        """The total log-Jacobian of the rows kept, and the numbers of the others."""
        values, log_jacobian = self.transforms.forward(rows.values)
        kept = self.screen.passes(values)
        total = 0.0 if log_jacobian is None else float(log_jacobian @ (rows.frequencies * kept))
        return total, rows.first_row + np.flatnonzero(~kept)


def report(fit: Fit, options: DetectorOptions, set_aside: SetAside, warnings: list[str]) -> Report:
    return Report(
        log_likelihood=fit.log_likelihood,
        trace=fit.trace,
        n_iter=fit.n_iter,
        converged=fit.converged,
        bic=fit.bic,
        aic=fit.aic,
        n_rows=fit.n_rows,
        regularization=fit.regularization,
        criterion=options.criterion,
        candidates=fit.candidates,
        set_aside=set_aside,
        warnings=warnings,
    )


def _resolved(options: DetectorOptions, data: Partitioned) -> DetectorOptions:
    """No flag depends on the last ten-thousandth of a nat, which large data makes expensive."""
    large = options.tol == "auto" and data.size[0] > 2000
    return options.model_copy(update={"tol": 1e-4}) if large else options


def _calibrate(fitter: Fitter, mixture: Mixture) -> Calibration:
    """Score each fold with a mixture of the chosen size that is searched for without that fold."""
    n_folds = 5 if len(fitter.sample) > 1000 else 10
    rows, fold, unit = folds.divided(fitter.sample, fitter.columns, n_folds)
    if not fold.any():  # one unit: nothing can be held out
        return Calibration.of([(mixture, rows)], unit, fitter.rng)
    held_out = [
        (fitter.refit(rows[fold != f], mixture.n_components, mixture.structure), rows[fold == f])
        for f in range(fold.max() + 1)
    ]
    return Calibration.of(held_out, unit[np.argsort(fold, kind="stable")], fitter.rng)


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
    if set_aside.n_rows and not options.contamination:
        warnings.append(
            f"{set_aside.n_rows} training row(s) with wild values were set aside; see set_aside"
        )
    if (calibration.n_units + 1) * options.false_alarm_rate < 1:
        warnings.append(
            f"{calibration.n_units:.0f} independent row(s) cannot confirm a false-alarm rate of "
            f"{options.false_alarm_rate:g}; the threshold is extrapolated"
        )
    if not fit.converged and options.tol != 0:
        warnings.append(f"EM had not converged after {fit.n_iter} iterations; raise max_iter")
    return warnings
