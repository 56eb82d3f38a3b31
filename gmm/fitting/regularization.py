"""Turn the `regularization` and `prior` options into an objective, without reference to units."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from gmm.arrays import Array, Floats
from gmm.data.columns import Columns
from gmm.fitting import priors
from gmm.fitting.objective import Objective
from gmm.model import covariance
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure
from gmm.options import Prior

_PSEUDO_ROWS = 10.0 ** np.arange(-4, 3.1, 0.25)  # the numbers that "auto" tries for a component
_SURE_ROWS = 20  # from which a component's variances say how narrow the data can be


@dataclass(frozen=True)
class Regularizer:
    """A number for `strength` is a ridge; "auto" shrinks towards the pooled variances."""

    columns: Columns
    strength: float | Literal["auto"]
    prior: Prior | None = None
    tolerance: float = 0.02  # nats a cell that "auto" gives up to stay nearer maximum likelihood
    least_share: float = 1e-9  # of the within-component variance; keeps repeated columns fittable
    least_rows: float = 0.0  # pseudo-observations that "auto" adds in any case
    floored: bool = True  # dequantized rows need no floor, which is costly to impose
    row_weight: float = 1.0  # what one observation weighs
    fixed: dict[str, Floats] = field(default_factory=dict)  # see `Objective`

    def objective(self, statistics: Statistics, structure: Structure) -> Objective:
        """The objective for components like those behind `statistics`."""
        columns, k = self.columns, len(statistics.counts)
        average_count = statistics.counts.sum() / k
        if self.strength == "auto":
            counts = statistics.counts
            variances = covariance.variances(statistics.scatter) / (counts[:, None] + 1e-300)
            variances = np.maximum(variances, np.maximum(columns.floor, 1e-22 * columns.variances))
            within = counts @ variances / (k * average_count)
            rows = self.row_weight * self._pseudo_rows(statistics, structure, within)
            # The least amount goes by the narrowest real component, which it must not widen.
            narrowest = variances[counts >= min(_SURE_ROWS, average_count * 0.99)].min(axis=0)
            least = max(self.least_rows, self.least_share * average_count)
            ridge = rows * within + np.maximum(least * narrowest, 1e-12 * average_count * within)
            rows += least
        else:
            rows, ridge = 0.0, self.strength * average_count * columns.variances
        objective = Objective(
            structure,
            scatter=ridge if structure.diagonal else np.diag(ridge),
            scatter_rows=rows,
            levels={j: extra * self.row_weight for j, extra in columns.level_smoothing.items()},
            floor=columns.floor if self.strength and self.floored and columns.floor.any() else None,
            fixed=self.fixed,
        )
        return self._with_prior(objective, self.prior, k) if self.prior else objective

    def resolved_strength(self, statistics: Statistics, structure: Structure) -> float:
        """The strength in the option's own terms, averaged over the columns that vary."""
        if self.strength != "auto":
            return self.strength
        objective = replace(self, prior=None).objective(statistics, structure)
        ridge = covariance.variances(objective.scatter[None])[0] / statistics.counts.mean()
        fractions = (ridge / self.columns.variances)[~self.columns.constant]
        return float(fractions.mean()) if len(fractions) else 0.0

    def _pseudo_rows(self, statistics: Statistics, structure: Structure, within: Floats) -> float:
        """The fewest that predict new rows nearly as well as any number does.

        Leave-one-out loss has a closed form in the scatter's eigenvalues if all rows are given the
        average leverage, as in generalised cross-validation.
        """
        if not len(within):
            return 0.0
        scatter = structure.pool(statistics.scatter) / self.row_weight
        counts = structure.pool(statistics.counts[:, None] / self.row_weight)[..., None]
        if structure.projection and not structure.free_form:  # what is costly to learn is shared
            scatter, counts = scatter.sum(axis=0, keepdims=True), counts.sum(axis=0, keepdims=True)
        if structure.diagonal:  # each column is a problem of its own
            spectra: Array = (scatter / within)[..., None]
        else:
            roots = np.sqrt(within)
            spectra = np.linalg.eigvalsh(scatter / roots / roots[:, None])[:, None]
        spectra, n = np.maximum(spectra, 0), np.maximum(counts, 2)
        rows = _PSEUDO_ROWS[:, None, None, None]
        leverage = (spectra / (spectra + rows)).sum(axis=-1, keepdims=True) / (n - 1)
        leverage = np.minimum(leverage, 1 - 1e-9)
        distance = (n - 1 + rows) * n / (n - 1) * leverage / (1 - leverage)
        volume = np.log((spectra + rows) / (n - 1 + rows)).sum(axis=-1, keepdims=True)
        loss = ((volume + np.log1p(-leverage) + distance) * counts).sum(axis=(1, 2, 3))
        loss /= 2 * counts.sum() * len(within)
        chosen = np.argmax(loss <= loss.min() + self.tolerance)
        return float(_PSEUDO_ROWS[chosen]) if chosen else 0.0

    def _with_prior(self, objective: Objective, prior: Prior, k: int) -> Objective:
        d, diagonal = len(self.columns.means), objective.structure.diagonal
        mean, scale, freedom = priors.completed(prior, self.columns, k, diagonal)
        return replace(
            objective,
            scatter=objective.scatter + scale,
            scatter_rows=objective.scatter_rows + freedom + (1 if diagonal else d) + 2,
            mean=mean,
            mean_rows=prior.mean_precision,
            weight_rows=max((prior.weight_concentration or 1) - 1, 0),  # else there is no mode
        )
