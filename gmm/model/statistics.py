"""Sufficient statistics: what a pass over rows returns. Those of two sets of rows add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.caching import cached_property
from gmm.kernels import linalg
from gmm.model import covariance


@dataclass(frozen=True)
class Statistics:
    """Each component's responsibility-weighted moments about its centre."""

    log_likelihood: float
    centres: Floats  # (K, d)
    counts: Floats  # (K,)
    sums: Floats  # (K, d)
    squares: Floats  # (K, d, d), or (K, d) for a diagonal structure
    levels: dict[int, Floats]  # by categorical column, (K, levels + 1) counts

    def __add__(self, other: "Statistics") -> "Statistics":
        if other.centres is not self.centres:
            other = other.about(self.centres)
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.centres,
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            {j: table + other.levels[j] for j, table in self.levels.items()},
        )

    def __mul__(self, factor: float) -> "Statistics":
        """As if every row's weight had been multiplied by `factor`."""
        return Statistics(
            self.log_likelihood * factor,
            self.centres,
            self.counts * factor,
            self.sums * factor,
            self.squares * factor,
            {j: table * factor for j, table in self.levels.items()},
        )

    def __getitem__(self, components: Integers | list[int]) -> "Statistics":
        centres, counts, sums, squares = (
            part[components] for part in (self.centres, self.counts, self.sums, self.squares)
        )
        levels = {j: table[components] for j, table in self.levels.items()}
        return Statistics(0.0, centres, counts, sums, squares, levels)

    @staticmethod
    def stack(parts: Sequence["Statistics"]) -> "Statistics":
        """The components of all `parts`, side by side."""
        return Statistics(
            0.0,
            np.concatenate([part.centres for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.sums for part in parts]),
            np.concatenate([part.squares for part in parts]),
            {j: np.concatenate([part.levels[j] for part in parts]) for j in parts[0].levels},
        )

    @cached_property
    def diagonal(self) -> "Statistics":
        """Without the products of different columns."""
        return replace(self, squares=covariance.variances(self.squares))

    @property
    def shifts(self) -> Floats:
        """From each centre to its rows' mean."""
        return self._centred[0]

    @property
    def scatter(self) -> Floats:
        """The squares about each component's own mean."""
        return self._centred[1]

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        squares = self.squares if self.squares.ndim == 3 else self.squares[:, None]
        shifts, scatter = np.empty(self.sums.shape), np.empty(squares.shape)
        linalg.centre(self.counts, self.sums, squares, shifts, scatter)
        return shifts, scatter.reshape(self.squares.shape)

    def about(self, centres: Floats) -> "Statistics":
        """The same rows' moments about other centres."""
        shifts = self.centres - centres + self.shifts
        sums = shifts * self.counts[:, None]
        between = covariance.outer(shifts, self.squares)
        squares = self.scatter + between * covariance.spread(self.counts, between)
        return Statistics(self.log_likelihood, centres, self.counts, sums, squares, self.levels)
