"""Why a row is unusual: how far each cell is from what the row's other cells predict.

Each cell is hidden in turn, so a broken correlation shows as clearly as an extreme value. A cell
that is clearly at fault is then no evidence about the others.
"""

from typing import Any, Literal, TypedDict

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.schema import Schema, known_codes
from gmm.detection.baseline.terms import Baseline
from gmm.detection.views import COARSE, FINE, MIXTURE, Views
from gmm.kernels import pointwise
from gmm.model.mixture import Mixture

_MEDIAN_AND_RANGE = np.array([0, -1.959964, 1.959964])  # the central 95%
_NOTABLE = 0.05  # the p-value up to which a view has something to say about a row
_WILD = 5  # standard deviations from every component: at fault whatever the other cells say
_CLEARLY = 5  # nats more surprise than any other cell, or odds of 150 to 1 that it is the one


class Reason(TypedDict):
    feature: str
    share: float
    observed: float | str | None  # None for a level that training did not see
    expected: float | str
    low: float | None
    high: float | None
    view: Literal["fine", "coarse"]  # unlike any training row, or like a rare group of them


def explain(
    baseline: Baseline, views: Views, given: Floats, rate: float, top: int | None
) -> list[list[Reason]]:
    """For each row, its observed features from the most to the least surprising."""
    values, width = baseline.forward(given)[0], baseline.width
    evaluated = views.mixture.evaluate(values)
    harmless = views.harmless(values, evaluated[1])
    surprises, ranges = np.zeros(values.shape), np.zeros((3, *values.shape))
    deciding = _deciding(views, views.levels(given, values, evaluated), rate)
    for mixture, rows in _explainers(views, values, deciding):
        for batch in mixture.batches(values[rows], copies=width):
            at = rows[batch]
            surprises[at], ranges[:, at] = _blame(mixture, values[at], harmless[at])
    surprises = np.where(harmless, 0, surprises) + 2 * _CLEARLY * views.outside(given)
    surprises = np.where(np.isnan(values), 0, np.maximum(surprises, 1e-12))
    shares = surprises / surprises.sum(axis=1, keepdims=True).clip(1e-300)
    ranges = baseline.backward(ranges, given)
    if views.ensembles:
        ranges = ranges.clip(*views.limits)
    return _listed(views.mixture.schema, shares, given[:, :width], ranges, deciding, top)


def _deciding(views: Views, levels: Floats, rate: float) -> Integers:
    """The first view that flags each row, or else the one that comes nearest."""
    if not views.curves:
        return np.full(levels.shape[1], MIXTURE)
    p_values = np.array([x.p_values(each) for x, each in zip(views.curves, levels, strict=True)])
    deciding: Integers = np.where(p_values < _NOTABLE, p_values.clip(rate), 1).argmin(axis=0)
    return deciding


def _explainers(views: Views, values: Floats, deciding: Integers) -> list[tuple[Mixture, Integers]]:
    """Mixtures with the rows that they explain. An ensemble speaks through its median member."""
    found = [(views.mixture, np.flatnonzero(deciding < FINE))]
    for view, ensemble in enumerate(views.ensembles, FINE):
        if len(rows := np.flatnonzero(deciding == view)):
            members = ensemble.counted
            order = np.argsort([member.evaluate(values[rows])[0] for member in members], axis=0)
            found += [(x, rows[order[(len(order) - 1) // 2] == i]) for i, x in enumerate(members)]
    return found


def _blame(mixture: Mixture, rows: Floats, ignored: Flags) -> tuple[Floats, Floats]:
    """Each cell's surprise and range, given the cells that are neither `ignored` nor at fault."""
    z = (rows[:, None, mixture.numeric].clip(-1e140, 1e140) - mixture.means) / np.sqrt(
        mixture.variances
    )
    hidden = ignored.copy()
    hidden[:, mixture.numeric] |= abs(z).min(axis=1, initial=np.inf) > _WILD
    surprises, ranges = _leave_one_out(mixture, rows, hidden)
    if rows.shape[1] > 1:
        open_cells = np.where(hidden, 0, surprises)
        second, first = np.sort(open_cells, axis=1)[:, -2:].T
        if len(at := np.flatnonzero(first > second + _CLEARLY)):
            hidden[at, open_cells[at].argmax(axis=1)] = True
            surprises[at], ranges[:, at] = _leave_one_out(mixture, rows[at], hidden[at])
    return surprises, ranges


def _leave_one_out(mixture: Mixture, rows: Floats, hidden: Flags) -> tuple[Floats, Floats]:
    """Each observed cell's surprise, (n, columns), and its median and range, (3, n, columns).

    The surprise is z² / 2 under one component, so it has no units and is never negative.
    """
    owners, columns = np.nonzero(~np.isnan(rows))
    cells, masked = rows[owners, columns], np.where(hidden, np.nan, rows)[owners]
    masked[np.arange(len(cells)), columns] = np.nan
    given = mixture.conditionals(masked)
    asked = given.columns == columns[given.rows]
    at, means, spreads = given.rows[asked], given.means[asked], np.sqrt(given.variances[asked])

    costs, found = np.empty(given.shares.shape), np.zeros((len(cells), 3))
    costs[at] = ((cells[at, None].clip(-1e140, 1e140) - means) / spreads).clip(
        -1e150, 1e150
    ) ** 2 / 2
    quantiles = np.empty((len(at), 3))
    pointwise.quantiles(given.shares[at], means, spreads, _MEDIAN_AND_RANGE, quantiles)
    found[at] = quantiles
    for j, table in mixture.categories.items():
        at = np.flatnonzero(columns == j)
        costs[at] = np.log(table.max(axis=1) / table.T[known_codes(cells[at], table.shape[1] - 1)])
        found[at, 0] = (given.shares[at] @ table[:, :-1]).argmax(axis=1)

    costs -= np.log(given.shares + 1e-300)
    least = costs.min(axis=1, keepdims=True)
    surprises, ranges = np.zeros(rows.shape), np.zeros((3, *rows.shape))
    surprises[owners, columns] = least[:, 0] - np.log(np.exp(least - costs).sum(axis=1))
    ranges[:, owners, columns] = found.T
    return surprises, ranges


def _listed(
    schema: Schema,
    shares: Floats,
    cells: Floats,
    ranges: Floats,
    deciding: Integers,
    top: int | None,
) -> list[list[Reason]]:
    order = np.argsort(-shares, kind="stable")[:, :top]
    owners, places = np.nonzero(np.take_along_axis(shares, order, axis=1))
    columns = order[owners, places]
    facts: Any = np.array([shares, cells, *ranges])[:, owners, columns].astype(object)
    for j, n_levels in schema.n_levels.items():
        at = columns == j
        names = np.array([*schema.levels[schema.features[j]], None], object)
        facts[1:3, at] = names[known_codes(facts[1:3, at].astype(np.float64), n_levels)]
        facts[3:, at] = None
    features = np.array(schema.features, object)[columns].tolist()
    seen_by = np.where(deciding == COARSE, "coarse", "fine").astype(object)[owners].tolist()
    reasons: list[Reason] = [
        {"feature": f, "share": s, "observed": o, "expected": e, "low": a, "high": b, "view": v}
        for f, s, o, e, a, b, v in zip(features, *facts.tolist(), seen_by, strict=True)
    ]
    ends = np.bincount(owners, minlength=len(shares)).cumsum().tolist()
    return [reasons[start:end] for start, end in zip([0, *ends], ends, strict=False)]
