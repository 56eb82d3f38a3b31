"""Fit and calibrate on new rows together with the memory of the old ones."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gmm.arrays import Flags
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.data.units import independent_units, written_out
from gmm.detection import training
from gmm.detection.calibration import Calibration
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.em import Progress, State, converge, no_progress
from gmm.fitting.fitter import Fit
from gmm.fitting.objective import Objective
from gmm.fitting.regularization import Regularizer
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.monitoring.update.memory import Memory

if TYPE_CHECKING:
    from gmm.detector import Detector

MOST_ROWS = 65_536  # of a batch, for anything but the fit itself
_FOLDS = 4


@dataclass(frozen=True)
class Learner:
    """EM starts from the old mixture, so components keep their numbers."""

    old: "Detector"
    memory: Memory

    def fit(self, rows: Rows, progress: Progress = no_progress, tol: float = 1e-6) -> Fit:
        options, start = self.old.options, self.old.mixture
        data = Adjusted(rows, self.memory.added_to)
        statistics = data.statistics(start)
        total = float(self.memory.statistics.counts.sum() + rows.size[1])
        share = rows.size[1] / total
        few = self.old.calibration.n_units < MOST_ROWS / 2  # or else calibration saw only a sample
        regularizer = Regularizer(
            self._columns(statistics),
            options.regularization,
            options.prior,
            training.POLICY.tolerance,
            training.POLICY.least_share,
            row_weight=self.old.report.n_rows / self.old.calibration.n_units if few else 1,
        )
        # The memory holds the old rows' part of the regularisation, so only the batch's is added.
        objective = _scaled(regularizer.objective(statistics, start.structure), share)
        strength = share * regularizer.share(statistics, start.structure)
        strength += (1 - share) * self.old.report.regularization

        state = State.of(start, statistics, objective)
        tol = tol if options.tol == "auto" else options.tol
        return Fit(*converge(state, data, objective, options, tol, progress), total, strength, [])

    def calibrate(self, final: Mixture, rows: Rows, fitted: Flags) -> Calibration:
        """Score each fold of the batch before it is folded in, but after the others are.

        The old mixture alone would find a batch that has moved surprising, and the threshold would
        let everything pass. It has to do for unlabelled groups, which folds would split.
        """
        rng = np.random.default_rng([self.old.options.seed, int(self.old.report.n_rows) % 2**63])
        some = rng.permutation(len(rows))[:MOST_ROWS]
        rows, fitted = rows[some], fitted[some]
        columns = self._columns(Adjusted(rows, self.memory.added_to).statistics(self.old.mixture))
        rows, origins = written_out(rows, columns)
        fitted, unit = fitted[origins], independent_units(rows, columns)
        rows_per_unit = self.old.calibration.rows_per_unit
        if grouped := rows.groups is None and rows_per_unit > 1.5 * len(rows) / (unit.max() + 1):
            unit = np.arange(len(rows)) // round(rows_per_unit)  # unlabelled, but this many
        fold, held_out = unit % (1 if grouped else _FOLDS), []
        for f in range(fold.max() + 1):
            others = rows[(fold != f) & fitted]
            mixture = self.fit(others, tol=1e-3).mixture if len(others) else self.old.mixture
            held_out.append((mixture, rows[fold == f]))
        return Calibration.of(final, held_out, unit[np.argsort(fold, kind="stable")], rng)

    def _columns(self, statistics: Statistics) -> Columns:
        """The columns of all rows, old and new."""
        mixture, total = self.old.mixture, statistics.counts.sum()
        means = statistics.counts @ (statistics.centres + statistics.shifts) / total
        about = statistics.about(np.broadcast_to(means, statistics.centres.shape))
        variances = covariance.variances(about.squares).sum(axis=0) / total
        if isinstance(strength := self.old.options.regularization, float):  # the memory holds it
            variances /= 1 + strength * self.memory.statistics.counts.sum() / total
        floor = np.array(self.old.report.floor)
        steps, constant = np.sqrt(12 * floor), variances <= 2 * floor
        levels = {j: table.sum(axis=0) for j, table in statistics.levels.items()}
        return Columns(mixture.numeric, means, variances, steps, constant, steps > 0, levels)


def _scaled(objective: Objective, share: float) -> Objective:
    return replace(
        objective,
        scatter=share * objective.scatter,
        scatter_rows=share * objective.scatter_rows,
        mean_rows=share * objective.mean_rows,
        weight_rows=share * objective.weight_rows,
        levels={j: share * counts for j, counts in objective.levels.items()},
    )
