"""The rows that a mixture was fitted to, as it remembers them: constant statistics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from gmm import covariance
from gmm.mixture import Mixture
from gmm.rows import Partitioned, Rows
from gmm.statistics import Statistics

T = TypeVar("T")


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

    def under(self, mixture: Mixture) -> Statistics:
        """The statistics, with EM's lower bound on the rows' log-likelihood under `mixture`."""
        change = self._expected(mixture) - self._expected(self.mixture)
        return replace(self.statistics, log_likelihood=self.statistics.log_likelihood + change)

    def _expected(self, mixture: Mixture) -> float:
        """The log-likelihood of the rows together with their components, up to a constant."""
        rows = self.statistics.about(mixture.means)
        peaks = np.log(np.maximum(mixture.weights, 1e-300)) - mixture.log_determinants / 2
        total = rows.counts @ peaks - (mixture.precisions * rows.squares).sum() / 2
        for j, table in mixture.categories.items():
            total += (rows.levels[j] * np.log(table)).sum()
        return float(total)


class Remembering(Partitioned):
    """New rows, whose every pass also counts the old ones."""

    def __init__(self, rows: Rows, memory: Memory) -> None:
        self.schema, self._rows, self._memory = rows.schema, rows, memory

    def map(self, work: Callable[[Rows], T]) -> Iterable[T]:
        return self._rows.map(work)

    def statistics(self, mixture: Mixture) -> Statistics:
        return self._rows.statistics(mixture) + self._memory.under(mixture)
