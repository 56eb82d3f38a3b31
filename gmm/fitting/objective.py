"""What EM climbs, the log-likelihood plus a conjugate log-prior, and the M-step that climbs it."""

from dataclasses import dataclass, field

import numpy as np

from gmm.arrays import Floats
from gmm.model import covariance
from gmm.model.covariance import Structure
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics


@dataclass(frozen=True)
class Objective:
    """Regularisation and a caller's prior both act as imaginary rows in each component."""

    structure: Structure
    scatter: Floats  # theirs: (d, d), or (d,) for a diagonal structure
    scatter_rows: float = 0.0
    mean: Floats | None = None
    mean_rows: float = 0.0
    weight_rows: float = 0.0
    levels: dict[int, Floats] = field(default_factory=dict)  # their counts, by categorical column
    floor: Floats | None = None  # a constraint: no covariance is smaller than this diagonal

    def maximize(self, statistics: Statistics) -> Mixture:
        """The M-step."""
        counts = np.maximum(statistics.counts, 1e-12 * statistics.counts.sum())
        means = statistics.centres + statistics.shifts
        scatter = statistics.scatter + self.scatter
        if self.mean is not None:
            pull = self.mean_rows / (counts + self.mean_rows)
            offsets = self.mean - means
            scatter += covariance.outer(offsets * np.sqrt(counts * pull)[:, None], scatter)
            means += offsets * pull[:, None]
        pool = self.structure.pool
        blocks = pool(scatter) / pool(covariance.spread(counts + self.scatter_rows, scatter))
        weights = counts + self.weight_rows
        tables = {j: table + self.levels[j] for j, table in statistics.levels.items()}
        return self.mixture(weights, means, blocks, tables)

    def mixture(
        self, weights: Floats, means: Floats, blocks: Floats, tables: dict[int, Floats]
    ) -> Mixture:
        """The nearest mixture that meets the constraints."""
        if self.floor is not None:
            blocks = covariance.raised_to(blocks, self.structure.bound(self.floor))
        tables = {j: table / table.sum(axis=1, keepdims=True) for j, table in tables.items()}
        return Mixture.assemble(weights / weights.sum(), means, blocks, self.structure, tables)

    def log_prior(self, mixture: Mixture) -> float:
        """Up to a constant."""
        sharing = mixture.n_components / len(mixture.blocks)
        cost = sharing * self.scatter_rows * mixture.log_determinants.sum()
        if self.scatter.any():
            cost += sharing * (mixture.precisions * self.scatter).sum()
        if self.mean is not None:
            offsets = covariance.outer(mixture.means - self.mean, mixture.blocks)
            cost += self.mean_rows * (mixture.precisions * offsets).sum()
        if self.weight_rows:
            cost -= 2 * self.weight_rows * np.log(np.maximum(mixture.weights, 1e-300)).sum()
        for j, table in mixture.categories.items():
            cost -= 2 * (np.log(table) @ self.levels[j]).sum()
        return float(-cost / 2)
