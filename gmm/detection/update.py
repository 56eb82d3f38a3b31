"""Fold a batch into a detector without its old rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gmm import covariance, folds
from gmm.arrays import Flags, Floats
from gmm.columns import Columns
from gmm.detection import blending, screening, training
from gmm.detection.calibration import Calibration
from gmm.detection.memory import Memory, Remembering
from gmm.detection.report import Report, SetAside
from gmm.detection.summaries import Summary
from gmm.em import Progress, State, iterate, no_progress
from gmm.errors import OptionError
from gmm.fitting import Fit
from gmm.objective import Objective
from gmm.regularization import Regularizer
from gmm.rows import Rows
from gmm.statistics import Statistics

if TYPE_CHECKING:
    from gmm.detection.detector import Detector

_CALIBRATION_ROWS, _FOLDS = 65_536, 4
_STAND_INS = 2000  # draws that show the screen where the old rows lay
_SUSPECT = 0.01  # the p-value up to which a row may be contamination
_LISTED_ROWS = 1000


def update(old: "Detector", batch: Rows, forgetting: float, progress: Progress) -> "Detector":
    if not 0 <= forgetting < 1:
        raise OptionError(f"forgetting must be at least 0 and under 1, not {forgetting}")
    progress("prepare", 0, None)
    batch.draw(_STAND_INS, old.options.seed)  # refuses a batch that says nothing
    given = batch.values.astype(np.float64, copy=False)
    numbers = np.flatnonzero((batch.frequencies > 0) & ~np.isnan(given).all(axis=1))
    raw = batch.holding(given)[numbers]
    values, log_jacobian = old.transforms.forward(raw.values)
    rows, kept = raw.holding(values), 1 - forgetting
    fitted, rejected = _screened(old, rows, old.score(raw.values).p_value, kept)
    set_aside = SetAside(
        n_rows=int(kept * old.report.set_aside.n_rows + (~fitted).sum()),
        n_rejected=int(kept * old.report.set_aside.n_rejected + rejected.sum()),
        rows=numbers[~fitted][:_LISTED_ROWS].tolist(),
    )
    warnings = _warnings(old, raw, fitted)
    if not fitted.any():
        changes = {"set_aside": set_aside, "warnings": warnings}
        return replace(old, report=old.report.model_copy(update=changes))

    memory = Memory.of(old.mixture, kept * old.report.n_rows, kept * old.report.log_likelihood)
    learner = Learner(old, memory)
    fit = learner.fit(rows[fitted], progress)
    if log_jacobian is not None:
        total = float(log_jacobian @ (rows.frequencies * fitted))
        fit = replace(fit, trace=[value + total for value in fit.trace])
    progress("calibrate", 0, None)
    share = rows[fitted].size[1] / fit.n_rows
    # Old p-values come from models that had seen fewer rows, so they fade faster than the rows do.
    calibration = blending.calibrations(
        old.calibration,
        learner.calibrate(rows[~rejected], fitted[~rejected]),
        share / (share + (1 - share) ** 2),
    )
    return replace(
        old,
        mixture=fit.mixture,
        calibration=calibration,
        summaries=_summaries(old, raw[~rejected], share, calibration.n_units),
        report=_report(old.report, fit, set_aside, warnings),
    )


@dataclass(frozen=True)
class Learner:
    """Runs EM from the old mixture, on new rows and the memory of the old ones."""

    old: "Detector"
    memory: Memory

    def fit(self, rows: Rows, progress: Progress = no_progress, tol: float = 1e-6) -> Fit:
        options, start = self.old.options, self.old.mixture
        data = Remembering(rows, self.memory)
        statistics = data.statistics(start)
        total = float(self.memory.statistics.counts.sum() + rows.size[1])
        share = rows.size[1] / total
        row_weight = min(1, self.old.report.n_rows / self.old.calibration.n_units)
        regularizer = Regularizer(
            self._columns(statistics),
            options.regularization,
            options.prior,
            row_weight,
            **training.TUNING,
        )
        # The memory holds the old rows' part of the regularisation, so only the batch's is added.
        objective = _scaled(regularizer.objective(statistics, start.structure), share)
        strength = share * regularizer.share(statistics, start.structure)
        strength += (1 - share) * self.old.report.regularization

        state, trace = State.of(start, statistics, objective), [statistics.log_likelihood]
        steps, converged = iterate(state, data, objective, options.accelerate), False
        while len(trace) <= options.max_iter and not converged:
            state, _, remaining = next(steps)
            converged = remaining < (tol if options.tol == "auto" else options.tol)
            trace.append(state.statistics.log_likelihood)
            progress("fit", len(trace) - 1, trace[-1])
        mixture = state.mixture.reordered(np.arange(start.n_components), start.schema)
        return Fit(mixture, trace, bool(converged), total, strength, [])

    def calibrate(self, rows: Rows, fitted: Flags) -> Calibration:
        """Score each fold of the batch before it is folded in, but after the others are.

        The old mixture alone would find a batch that has moved surprising, and the threshold would
        let everything pass. It has to do where rows come in groups, which folds would split.
        """
        rng = np.random.default_rng([self.old.options.seed, int(self.old.report.n_rows) % 2**63])
        some = rng.permutation(len(rows))[:_CALIBRATION_ROWS]
        rows, fitted = rows[some], fitted[some]
        unit = folds.units(
            rows, self._columns(Remembering(rows, self.memory).statistics(self.old.mixture))
        )
        rows_per_unit = getattr(self.old.calibration, "rows_per_unit", 1)
        if grouped := rows_per_unit > 1.5 * len(rows) / (unit.max() + 1):
            unit = np.arange(len(rows)) // int(np.ceil(rows_per_unit))
        fold, held_out = unit % (1 if grouped else _FOLDS), []
        for f in range(fold.max() + 1):
            others = rows[(fold != f) & fitted]
            mixture = self.fit(others, tol=1e-3).mixture if len(others) else self.old.mixture
            held_out.append((mixture, rows[fold == f]))
        return Calibration.of(held_out, unit[np.argsort(fold, kind="stable")], rng)

    def _columns(self, statistics: Statistics) -> Columns:
        """The columns of all rows, old and new."""
        mixture, total = self.old.mixture, statistics.counts.sum()
        means = statistics.counts @ (statistics.centres + statistics.shifts) / total
        about = statistics.about(np.broadcast_to(means, statistics.centres.shape))
        variances = covariance.variances(about.squares).sum(axis=0) / total
        floor = np.array(getattr(self.old.report, "floor", np.zeros(len(means))))
        return Columns(
            numeric=mixture.numeric,
            means=means,
            variances=variances,
            steps=np.sqrt(12 * floor),
            constant=variances <= 2 * floor,
            on_grid=floor > 0,
            level_counts={j: table.sum(axis=0) for j, table in statistics.levels.items()},
        )


def _scaled(objective: Objective, share: float) -> Objective:
    return replace(
        objective,
        scatter=share * objective.scatter,
        scatter_rows=share * objective.scatter_rows,
        mean_rows=share * objective.mean_rows,
        weight_rows=share * objective.weight_rows,
        levels={j: share * counts for j, counts in objective.levels.items()},
    )


def _screened(old: "Detector", rows: Rows, p_values: Floats, kept: float) -> tuple[Flags, Flags]:
    """The rows to fit, and the rows that are too clearly abnormal to calibrate on."""
    n_units = old.calibration.n_units
    draws = old.mixture.sample(1 + int(kept * min(n_units, _STAND_INS)))[0]
    step = -(-len(rows) // _CALIBRATION_ROWS)
    screen = screening.against_gross(Rows(np.vstack([draws, rows.values[::step]]), rows.schema))
    unheard_of = p_values < max(0.1 / n_units, 1e-4)
    gross = unheard_of & ~screen.passes(rows.values)
    order = np.argsort(p_values, kind="stable")
    weights, suspect = rows.frequencies[order], np.empty(len(rows), bool)
    suspect[order] = weights.cumsum() - weights < old.options.contamination * weights.sum() - 1e-9
    rejected = gross | suspect & unheard_of
    return ~(rejected | suspect & (p_values <= _SUSPECT)), rejected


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
    if not fitted.all() and not old.options.contamination:
        warnings.append(f"{(~fitted).sum()} row(s) with wild values were set aside; see set_aside")
    return warnings


def _report(old: Report, fit: Fit, set_aside: SetAside, warnings: list[str]) -> Report:
    facts = ("log_likelihood", "trace", "n_iter", "converged", "bic", "aic", "n_rows")
    changes = {name: getattr(fit, name) for name in (*facts, "regularization", "candidates")}
    return Report(**dict(old) | changes | {"set_aside": set_aside, "warnings": warnings})
