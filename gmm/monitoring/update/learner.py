"""Fit and calibrate on new rows together with the memory of the old ones."""

from dataclasses import dataclass, replace

import numpy as np

from gmm.data.caching import cached_property
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.data.units import FOLDS
from gmm.detection import ensembles, training
from gmm.detection.memory import Memory
from gmm.detection.sample import SAMPLE_ROWS, Sample
from gmm.detection.scorer import Scorer
from gmm.detection.views import Views
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.em import Progress, State, converge, no_progress
from gmm.fitting.objective import Objective, fixed_parameters
from gmm.fitting.regularization import Regularizer
from gmm.fitting.result import Fit
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics


@dataclass(frozen=True)
class Learner:
    """EM starts from the old mixture, so components keep their numbers."""

    old: Scorer
    kept: float  # of the old rows' weight

    def fit(self, rows: Rows, progress: Progress = no_progress, tol: float = 1e-6) -> Fit:
        options, start = self.old.options, self.old.mixture
        data = Adjusted(rows, self.memory.added_to)
        statistics = data.statistics(start)
        total = float(self.memory.statistics.counts.sum() + rows.size[1])
        share = rows.size[1] / total
        few = self.old.n_units < SAMPLE_ROWS / 2  # or else calibration saw only a sample
        regularizer = Regularizer(
            self._columns(statistics),
            options.regularization,
            options.prior,
            training.POLICY.tolerance,
            training.POLICY.least_share,
            row_weight=self.old.report.n_rows / self.old.calibration.n_units if few else 1,
            fixed=fixed_parameters(start, options.fixed),
        )
        # The memory holds the old rows' part of the regularisation, so only the batch's is added.
        objective = _scaled(regularizer.objective(statistics, start.structure), share)
        strength = share * regularizer.resolved_strength(statistics, start.structure)
        strength += (1 - share) * self.old.report.regularization

        state = State.of(start, statistics, objective)
        tol = tol if options.tol == "auto" else options.tol
        return Fit(*converge(state, data, objective, options, tol, progress), total, strength, [])

    def views(
        self, mixture: Mixture, sample: Sample, share: float, rng: np.random.Generator
    ) -> list[Views]:
        """For each fold of the batch the views that have learned the others, and last the new ones.

        The old views alone would find a batch that has moved surprising, and the threshold would
        let everything pass. The batch is `share` of all that the new ones have learned.
        """
        old, rows, folds = self.old.views, sample.rows, sample.units.folds
        others = [rows[folds != f] for f in range(FOLDS)]
        mixtures = [self.fit(x, tol=1e-3).mixture if len(x) else old.mixture for x in others]
        if not old.ensembles:
            return [replace(old, mixture=each) for each in [*mixtures, mixture]]
        rows = rows.weighted(rows.frequencies / min(rows.frequencies.mean(), 1))
        weight = rows.size[1] * (1 - share) / share
        fine, coarse = (
            ensembles.cross_update(recipe, each, weight, rows, folds, rng)
            for recipe, each in zip(
                (ensembles.FINE_RECIPE, ensembles.COARSE_RECIPE), old.ensembles, strict=True
            )
        )
        limits = old.limits_after(sample.given, rows.frequencies * share / rows.size[1])
        return [
            Views(each, old.sides, pair, limits)
            for each, *pair in zip([*mixtures, mixture], fine, coarse, strict=True)
        ]

    def columns(self, rows: Rows) -> Columns:
        return self._columns(Adjusted(rows, self.memory.added_to).statistics(self.old.mixture))

    @cached_property
    def memory(self) -> Memory:
        report = self.old.report
        return Memory.of(
            self.old.mixture, self.kept * report.n_rows, self.kept * report.log_likelihood
        )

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
