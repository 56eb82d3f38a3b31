"""From a detector and a batch to the next version: screen, fit, calibrate, blend."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gmm.arrays import Flags
from gmm.data.rows import Rows
from gmm.detection.report import Report, SetAside
from gmm.detection.summaries import Summary
from gmm.errors import OptionError
from gmm.fitting.em import Progress
from gmm.monitoring.update import blending
from gmm.monitoring.update.admission import admit
from gmm.monitoring.update.learner import Learner
from gmm.monitoring.update.memory import Memory

if TYPE_CHECKING:
    from gmm.detector import Detector

_LISTED_ROWS = 1000


def update(old: "Detector", batch: Rows, forgetting: float, progress: Progress) -> "Detector":
    if not 0 <= forgetting < 1:
        raise OptionError(f"forgetting must be at least 0 and under 1, not {forgetting}")
    progress("prepare", 0, None)
    batch.draw(1000, old.options.seed)  # refuses a batch that says nothing
    given = batch.values.astype(np.float64, copy=False)
    numbers = np.flatnonzero((batch.frequencies > 0) & ~np.isnan(given).all(axis=1))
    raw = batch.holding(given)[numbers]
    values, log_jacobian = old.transforms.forward(raw.values)
    rows, kept = raw.holding(values), 1 - forgetting
    memory = Memory.of(old.mixture, kept * old.report.n_rows, kept * old.report.log_likelihood)
    learner = Learner(old, memory)
    fitted, rejected, warnings = admit(learner, rows, old.score(raw.values).p_value, kept)
    set_aside = SetAside(
        n_rows=int(kept * old.report.set_aside.n_rows + (~fitted).sum()),
        n_rejected=int(kept * old.report.set_aside.n_rejected + rejected.sum()),
        rows=numbers[rejected][:_LISTED_ROWS].tolist(),
    )
    changes = {"set_aside": set_aside, "warnings": _warnings(old, raw, fitted) + warnings}
    if not fitted.any():
        return replace(old, report=old.report.model_copy(update=changes))

    fit = learner.fit(rows[fitted], progress)
    if log_jacobian is not None:
        total = float(log_jacobian @ (rows.frequencies * fitted))
        fit = replace(fit, trace=[value + total for value in fit.trace])
    progress("calibrate", 0, None)
    share = rows[fitted].size[1] / fit.n_rows
    # Old p-values come from models that had seen fewer rows, so they fade faster than the rows do.
    calibration = blending.calibrations(
        old.calibration,
        learner.calibrate(fit.mixture, rows[~rejected], fitted[~rejected]),
        1 - (1 - share) ** 2,
    )
    changes |= {name: getattr(fit, name) for name in Report.model_fields if hasattr(fit, name)}
    return replace(
        old,
        mixture=fit.mixture,
        calibration=calibration,
        summaries=_summaries(old, raw[~rejected], share, calibration.n_units),
        report=old.report.model_copy(update=changes),
    )


def _summaries(old: "Detector", raw: Rows, share: float, n_units: float) -> list[Summary]:
    noise = 0.1 / n_units**0.5  # well under what a drift test can see
    return [
        blending.summaries(
            summary, cells, raw.frequencies, share, np.inf if name in old.schema.levels else noise
        )
        for name, summary, cells in zip(old.features, old.summaries, raw.values.T, strict=True)
    ]


def _warnings(old: "Detector", raw: Rows, fitted: Flags) -> list[str]:
    warnings = []
    for j, (name, summary) in enumerate(zip(old.features, old.summaries, strict=True)):
        cells = raw.values[fitted, j]
        if j in old.schema.n_levels:
            if count := np.count_nonzero(cells >= old.schema.n_levels[j]):
                warnings.append(f"{count} row(s) have unnamed new levels of {name!r}")
        elif len(summary.values) == 1 and np.isin(cells[~np.isnan(cells)], summary.values).all():
            warnings += [warning for warning in old.warnings if repr(name) in warning]
    return warnings
