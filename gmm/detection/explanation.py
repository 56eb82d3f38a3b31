"""Why a row is unusual: how far each cell is from what the row's other cells predict.

Each cell is hidden in turn, so a broken correlation shows as clearly as an extreme value.
"""

from typing import TypedDict

import numpy as np

from gmm.arrays import Floats
from gmm.conditional import Conditionals, batches
from gmm.detection.transforms import Transforms
from gmm.kernels import pointwise
from gmm.mixture import Mixture
from gmm.schema import known_codes

_MEDIAN_AND_RANGE = np.array([0, -1.959964, 1.959964])  # the central 95%


class Reason(TypedDict):
    feature: str
    share: float
    observed: float | str | None  # None for a level that training did not see
    expected: float | str
    low: float | None
    high: float | None


def explain(mixture: Mixture, transforms: Transforms, values: Floats) -> list[list[Reason]]:
    """For each row, its observed features from the most to the least surprising."""
    schema, reasons = mixture.schema, []
    for batch in batches(mixture, values, copies=2 + mixture.n_columns // mixture.n_components):
        rows = values[batch]
        surprises, ranges = _leave_one_out(mixture, transforms.forward(rows)[0])
        ranges = transforms.backward(ranges, np.arange(mixture.n_columns)[:, None])
        surprises = np.where(np.isnan(rows), 0, np.maximum(surprises, 1e-12))
        shares = surprises / surprises.sum(axis=1, keepdims=True)
        facts = np.dstack([shares, rows, ranges]).tolist()
        for cells, order in zip(facts, np.argsort(-shares, kind="stable").tolist(), strict=True):
            for j in mixture.categories:
                levels = schema.levels[schema.features[j]]
                share, code, likeliest, _, _ = cells[j]
                observed = levels[int(code)] if code in range(len(levels)) else None
                cells[j] = share, observed, levels[int(likeliest)], None, None
            reasons.append(
                [
                    Reason(
                        feature=schema.features[j],
                        share=share,
                        observed=observed,
                        expected=expected,
                        low=low,
                        high=high,
                    )
                    for j in order
                    for share, observed, expected, low, high in [cells[j]]
                    if share
                ]
            )
    return reasons


def _leave_one_out(mixture: Mixture, rows: Floats) -> tuple[Floats, Floats]:
    """Each cell's surprise, (n, columns), and its median and range, (n, columns, 3).

    The surprise is z² / 2 under one component, so it has no units and is never negative.
    """
    n, width = rows.shape
    surprises, ranges = np.empty((n, width)), np.zeros((n, width, 3))
    masked = rows.copy()
    for j in range(width):
        masked[:, j] = np.nan
        given = Conditionals.of(mixture, masked)
        masked[:, j] = cells = rows[:, j]
        if (table := mixture.categories.get(j)) is not None:
            codes = known_codes(cells, table.shape[1] - 1)
            costs = np.log(table.max(axis=1) / table.T[codes])
            ranges[:, j, 0] = (given.shares @ table[:, :-1]).argmax(axis=1)
        else:
            own = given.columns == j
            means, spreads, found = (
                given.means[own],
                np.sqrt(given.variances[own]),
                np.empty((n, 3)),
            )
            costs = ((cells.clip(-1e140, 1e140)[:, None] - means) / spreads).clip(
                -1e150, 1e150
            ) ** 2 / 2
            pointwise.quantiles(given.shares, means, spreads, _MEDIAN_AND_RANGE, found)
            ranges[:, j] = found
        costs -= np.log(given.shares + 1e-300)
        least = costs.min(axis=1)
        surprises[:, j] = least - np.log(np.exp(least[:, None] - costs).sum(axis=1))
    return surprises, ranges
