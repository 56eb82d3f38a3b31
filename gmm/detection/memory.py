"""The rows that a mixture was fitted to, as it remembers them: constant statistics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Memory:
    """Old rows keep the responsibilities that they had, as in Neal and Hinton's incremental EM."""

    mixture: Mixture
    statistics: Statistics

    @classmethod
    def of(cls, mixture: Mixture, weight: float, log_likelihood: float) -> Self:
        """Statistics from which a plain M-step returns `mixture`, its regularisation included."""
        counts = weight * mixture.weights
        squares = covariance.spread(counts, mixture.blocks) * mixture.blocks
        levels = {j: counts[:, None] * table for j, table in mixture.categories.items()}
        sums = np.zeros(mixture.means.shape)
        return cls(
            mixture, Statistics(log_likelihood, mixture.means, counts, sums, squares, levels)
        )

    def added_to(self, batch: Statistics, mixture: Mixture) -> Statistics:
        """The old rows' log-likelihood under `mixture` is taken at EM's lower bound."""
        old = self.statistics
        bound = old.log_likelihood + self._expected(mixture) - self._expected(self.mixture)
        return batch + replace(old, log_likelihood=bound)

    def _expected(self, mixture: Mixture) -> float:
        """The log-likelihood of the rows together with their components, up to a constant."""
        rows = self.statistics.about(mixture.means)
        peaks = np.log(np.maximum(mixture.weights, 1e-300)) - mixture.log_determinants / 2
        total = rows.counts @ peaks - (mixture.precisions * rows.squares).sum() / 2
        for j, table in mixture.categories.items():
            total += (rows.levels[j] * np.log(table)).sum()
        return float(total)
