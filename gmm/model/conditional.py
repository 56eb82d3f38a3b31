"""What a mixture says about missing cells, given the rest of their rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gmm.arrays import Floats, Integers

Moments = Callable[["Conditionals"], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Conditionals:
    """Each missing numeric cell is a one-dimensional mixture, with its row's responsibilities."""

    log_density: Floats  # (n,)
    responsibilities: Floats  # (n, K)
    rows: Integers  # (cells,)
    columns: Integers  # (cells,) positions in a row
    means: Floats  # (cells, K)
    variances: Floats  # (cells, K)
    log_volumes: Floats  # (cells, K) log |2πC|^½ of all the missing cells in the cell's row

    def fill(
        self,
        values: Floats,
        deviations: Floats,
        categories: Mapping[int, Floats],
        moments: Moments | None,
    ) -> None:
        """In place, write each missing cell's mean or likeliest level, and its deviation."""
        means, variances = moments(self) if moments else (self.means, self.variances)
        weights = self.responsibilities[self.rows]
        mean = (weights * means).sum(axis=1)
        between = (means - mean[:, None]).clip(-1e150, 1e150) ** 2
        values[self.rows, self.columns] = mean
        deviations[self.rows, self.columns] = np.sqrt((weights * (variances + between)).sum(axis=1))
        for j, table in categories.items():
            missing = np.isnan(values[:, j])
            values[missing, j] = (self.responsibilities[missing] @ table[:, :-1]).argmax(axis=1)
            deviations[missing, j] = np.nan


def given_leading(means: Floats, blocks: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each Gaussian's mean and block for its other columns, given the `values` of its first."""
    m = len(values)
    if blocks.ndim == 2:
        return means[:, m:], blocks[:, m:]
    factors = np.linalg.cholesky(blocks)
    scores = np.linalg.solve(factors[:, :m, :m], (values - means[:, :m])[..., None])
    rest = factors[:, m:, m:]
    return means[:, m:] + (factors[:, m:, :m] @ scores)[..., 0], rest @ rest.mT
