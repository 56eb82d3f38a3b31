"""What EM climbs, the log-likelihood plus a conjugate log-prior, and the M-step that climbs it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from gmm.arrays import Floats
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure


def fixed_parameters(mixture: Mixture, names: Collection[str]) -> dict[str, Floats]:
    """`Objective.fixed`, for the `names` in the option of that name."""
    parts = {"weights": mixture.weights, "means": mixture.means, "covariances": mixture.blocks}
    return {name: part for name, part in parts.items() if name in names}


@dataclass(frozen=True)
class Objective:
    """Regularisation and a caller's prior both act as pseudo-observations in each component."""

    structure: Structure
    scatter: Floats  # their scatter: (d, d), or (d,) for a diagonal structure
    scatter_rows: float = 0.0  # how many of them inform a covariance
    mean: Floats | None = None  # their mean (d,)
    mean_rows: float = 0.0  # how many inform a mean
    weight_rows: float = 0.0  # how many inform a weight
    levels: dict[int, Floats] = field(default_factory=dict)  # their counts, by categorical column
    floor: Floats | None = None  # a constraint: no covariance is smaller than this diagonal
    fixed: dict[str, Floats] = field(default_factory=dict)  # weights, means or blocks to keep
    is_bound: ClassVar[bool] = False  # whether it bounds the evidence, and so makes the trace

    def maximize(self, statistics: Statistics, current: Mixture | None = None) -> Mixture:
        """The M-step. Where it has no closed form, it goes on from the `current` mixture."""
        counts = np.maximum(statistics.counts, 1e-12 * statistics.counts.sum())
        means = row_means = statistics.centres + statistics.shifts
        scatter = statistics.scatter + self.scatter
        if self.mean is not None:
            pull = self.mean_rows / (counts + self.mean_rows)
            means = means + (self.mean - means) * pull[:, None]
        means = self.fixed.get("means", means)
        if means is not row_means:
            scatter += covariance.outer((row_means - means) * np.sqrt(counts)[:, None], scatter)
        if self.mean is not None:
            scatter += self.mean_rows * covariance.outer(self.mean - means, scatter)
        pool, rows = self.structure.pool, counts + self.scatter_rows
        blocks = pool(scatter) / pool(covariance.spread(rows, scatter))
        tables = {j: table + self.levels[j] for j, table in statistics.levels.items()}
        return self.mixture(counts + self.weight_rows, means, blocks, tables, current, rows)

    def mixture(
        self,
        weights: Floats,
        means: Floats,
        blocks: Floats,
        tables: dict[int, Floats],
        current: Mixture | None = None,
        rows: Floats | None = None,
    ) -> Mixture:
        """The nearest mixture that meets the constraints, if each block rests on so many `rows`."""
        structure, fixed, weights = self.structure, self.fixed, weights / weights.sum()
        if self.floor is not None:
            blocks = covariance.raised_to(blocks, structure.pool(self.floor[None])[0])
        if structure.projection:
            proportions = weights if rows is None else rows / rows.sum()
            blocks = structure.project(blocks, proportions, current.blocks if current else None)
        if fixed:
            weights, means = fixed.get("weights", weights), fixed.get("means", means)
            blocks = fixed.get("covariances", blocks)
        tables = {j: table / table.sum(axis=1, keepdims=True) for j, table in tables.items()}
        return Mixture.assemble(weights, means, blocks, structure, tables)

    def n_fixed(self, k: int, d: int) -> int:
        sizes = {"weights": k - 1, "means": k * d, "covariances": self.structure.n_parameters(k, d)}
        return sum(sizes[name] for name in self.fixed)

    def log_prior(self, mixture: Mixture) -> float:
        """Up to a constant."""
        cost = self.scatter_rows * sum(mixture.log_determinants.tolist())
        if np.count_nonzero(self.scatter):
            cost += (mixture.precisions * self.scatter).sum()
        cost *= mixture.n_components / len(mixture.blocks)  # a shared block counts for each
        if self.mean is not None:
            offsets = covariance.outer(mixture.means - self.mean, mixture.blocks)
            cost += self.mean_rows * (mixture.precisions * offsets).sum()
        if self.weight_rows:
            cost -= 2 * self.weight_rows * mixture.log_weights.sum()
        for j, table in mixture.categories.items():
            cost -= 2 * (np.log(table) @ self.levels[j]).sum()
        return float(-cost / 2)
