"""What a mixture says about missing cells, given the rest of their rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.schema import refuse_infinity

if TYPE_CHECKING:
    from gmm.mixture import Mixture

_MOST_NUMBERS = 2**20  # cells × components at a time


@dataclass(frozen=True)
class Conditionals:
    """Each missing numeric cell is a one-dimensional mixture, weighted by its row's `shares`."""

    log_density: Floats  # (n,)
    shares: Floats  # (n, K) responsibilities
    rows: Integers  # (cells,)
    columns: Integers  # (cells,) positions in a row
    means: Floats  # (cells, K)
    variances: Floats  # (cells, K)
    log_volumes: Floats  # (cells, K) log |2πC|^½ of all the missing cells in the cell's row

    @classmethod
    def of(cls, mixture: "Mixture", values: Floats) -> "Conditionals":
        rows, columns = np.nonzero(np.isnan(values[:, mixture.numeric]))
        cells = np.empty((len(rows), 3, mixture.n_components))
        log_density, shares, _ = mixture.evaluate(values, cells)
        means, variances, log_volumes = cells.transpose(1, 0, 2)
        return cls(
            log_density, shares, rows, mixture.numeric[columns], means, variances, log_volumes
        )


def batches(mixture: "Mixture", values: Array, copies: int = 1) -> Iterator[slice]:
    """Runs of rows small enough for their conditionals to be held at once."""
    if np.isinf(values).any():
        refuse_infinity(values, mixture.schema.features)
    size = max(1, _MOST_NUMBERS // (mixture.n_components * mixture.n_columns * copies))
    return (slice(start, start + size) for start in range(0, len(values), size))


def impute(
    mixture: "Mixture",
    values: Array,
    moments: Callable[[Conditionals], tuple[Floats, Floats]] = lambda c: (c.means, c.variances),
) -> tuple[Floats, Floats]:
    """See `Mixture.impute`. `moments` can restate each component's mean and variance of a cell."""
    filled, deviations = values.astype(np.float64), np.zeros(values.shape)
    for batch in batches(mixture, filled):
        given = Conditionals.of(mixture, filled[batch])
        (means, variances), shares = moments(given), given.shares[given.rows]
        mean = (shares * means).sum(axis=1)
        variance = (shares * (variances + (means - mean[:, None]).clip(-1e150, 1e150) ** 2)).sum(
            axis=1
        )
        filled[batch][given.rows, given.columns] = mean
        deviations[batch][given.rows, given.columns] = np.sqrt(variance)
        for j, table in mixture.categories.items():
            missing = np.isnan(filled[batch, j])
            filled[batch][missing, j] = (given.shares[missing] @ table[:, :-1]).argmax(axis=1)
            deviations[batch][missing, j] = np.nan
    return filled, deviations
