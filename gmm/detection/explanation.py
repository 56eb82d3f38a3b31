"""Why a row is unusual: how far each cell is from what the row's other cells predict.

Each cell is hidden in turn, so a broken correlation shows as clearly as an extreme value.
"""

from typing import Any, TypedDict

import numpy as np

from gmm.arrays import Floats
from gmm.data.schema import known_codes
from gmm.detection.transforms import Transforms
from gmm.kernels import pointwise
from gmm.model.mixture import Mixture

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
    for batch in mixture.batches(values, copies=mixture.n_columns):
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
            reasons.append([_reason(schema.features[j], *cells[j]) for j in order if cells[j][0]])
    return reasons


def _reason(
    feature: str, share: float, observed: Any, expected: Any, low: Any, high: Any
) -> Reason:
    return {
        "feature": feature,
        "share": share,
        "observed": observed,
        "expected": expected,
        "low": low,
        "high": high,
    }


def _leave_one_out(mixture: Mixture, rows: Floats) -> tuple[Floats, Floats]:
    """Each cell's surprise, (n, columns), and its median and range, (n, columns, 3).

    The surprise is z² / 2 under one component, so it has no units and is never negative.
    """
    (n, width), k, numeric = rows.shape, mixture.n_components, mixture.numeric
    masked = np.where(np.eye(width, dtype=bool), np.nan, rows[:, None])
    given = mixture.conditionals(masked.reshape(-1, width))
    shares, hidden = given.shares.reshape(n, width, k), given.columns == given.rows % width
    means, spreads = given.means[hidden], np.sqrt(given.variances[hidden])

    costs, ranges = np.empty((n, width, k)), np.zeros((n, width, 3))
    z = (rows[:, numeric].clip(-1e140, 1e140).reshape(-1, 1) - means) / spreads
    costs[:, numeric] = z.clip(-1e150, 1e150).reshape(n, -1, k) ** 2 / 2
    found = np.empty((len(means), 3))
    pointwise.quantiles(given.shares[given.rows[hidden]], means, spreads, _MEDIAN_AND_RANGE, found)
    ranges[:, numeric] = found.reshape(n, -1, 3)
    for j, table in mixture.categories.items():
        codes = known_codes(rows[:, j], table.shape[1] - 1)
        costs[:, j] = np.log(table.max(axis=1) / table.T[codes])
        ranges[:, j, 0] = (shares[:, j] @ table[:, :-1]).argmax(axis=1)

    costs -= np.log(shares + 1e-300)
    least = costs.min(axis=2)
    return least - np.log(np.exp(least[..., None] - costs).sum(axis=2)), ranges
