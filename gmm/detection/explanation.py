"""Why a row is unusual: how far each cell is from what the row's other cells predict.

Each cell is hidden in turn, so a broken correlation shows as clearly as an extreme value. A cell
that is clearly at fault is then no evidence about the others.
"""

from typing import Literal, TypedDict

import numpy as np
import scipy

from gmm import threads
from gmm.arrays import Flags, Floats, Integers
from gmm.data.schema import Schema, known_codes
from gmm.detection.baseline.terms import Baseline
from gmm.detection.views import Views
from gmm.kernels import explanation as kernels
from gmm.kernels.layout import TILE
from gmm.kernels.views import COARSE, FINE, MIXTURE
from gmm.model.mixture import Mixture

_NOTABLE = 0.05  # the p-value up to which a view has something to say about a row
_WILD = 5  # standard deviations from every component: at fault whatever the other cells say
MOST_WILD = 32  # a row with more such cells is no evidence at all, and would cost their cube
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
    seen = views.score(given, values)
    harmless = views.harmless(values, seen.responsibilities)
    deciding = _deciding(views, seen.surprises[:-1], rate)
    found = np.zeros((*values.shape, 4))
    for mixture, rows in _explainers(views, values, deciding):
        for batch in threads.blocks(len(rows), TILE):
            at = rows[batch]
            found[at] = _blame(mixture, values[at], harmless[at])
    surprises, ranges = found[..., 0], np.moveaxis(found[..., 1:], 2, 0)
    surprises = np.where(harmless, 0, surprises) + 2 * _CLEARLY * views.outside(given)
    surprises = np.where(np.isnan(values), 0, np.maximum(surprises, 1e-12))
    shares = surprises / surprises.sum(axis=1, keepdims=True).clip(1e-300)
    ranges = baseline.backward(ranges, given)
    if views.ensembles:
        ranges = ranges.clip(*views.limits)
    return _listed(views.mixture.schema, shares, given[:, :width], ranges, deciding, top)


def _deciding(views: Views, surprises: Floats, rate: float) -> Integers:
    """The first view that flags each row, or else the one that comes nearest."""
    if not views.curves:
        return np.full(surprises.shape[1], MIXTURE)
    p_values = np.array([x.p_values(each) for x, each in zip(views.curves, surprises, strict=True)])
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


def _blame(mixture: Mixture, rows: Floats, ignored: Flags) -> Floats:
    """`leave_one_out`, given the cells that are neither `ignored` nor at fault."""
    reach, cells = _WILD * np.sqrt(mixture.variances), rows[:, None, mixture.numeric]
    wild = ((cells < mixture.means - reach) | (cells > mixture.means + reach)).all(axis=1)
    hidden = ignored.copy()
    hidden[:, mixture.numeric] |= wild | (wild.sum(axis=1, keepdims=True) > MOST_WILD)
    found = leave_one_out(mixture, rows, hidden)
    if rows.shape[1] > 1:
        open_cells = np.where(hidden, 0, found[..., 0])
        second, first = np.sort(open_cells, axis=1)[:, -2:].T
        if len(at := np.flatnonzero(first > second + _CLEARLY)):
            hidden[at, open_cells[at].argmax(axis=1)] = True
            found[at] = leave_one_out(mixture, rows[at], hidden[at])
    return found


def leave_one_out(mixture: Mixture, rows: Floats, hidden: Flags) -> Floats:
    """Each observed cell's surprise, median and range, (n, columns, 4), given the row's others."""
    found, log_joint = np.zeros((*rows.shape, 4)), np.empty((len(rows), mixture.n_components))
    masked = np.where(hidden, np.nan, rows)
    kernels.leave_one_out(masked, mixture.packed_with_precisions, rows, found, log_joint)
    for j, table in mixture.categories.items():
        chances = table.T[known_codes(rows[:, j], table.shape[1] - 1)]
        others = log_joint - np.where(np.isnan(masked[:, j, None]), 0, np.log(chances))
        responsibilities = scipy.special.softmax(others, axis=1)
        found[:, j, 0] = -np.log((responsibilities * chances) @ (1 / table.max(axis=1)))
        found[:, j, 1] = (responsibilities @ table[:, :-1]).argmax(axis=1)
    return found


def _listed(
    schema: Schema,
    shares: Floats,
    cells: Floats,
    ranges: Floats,
    deciding: Integers,
    top: int | None,
) -> list[list[Reason]]:
    order = np.argsort(-shares, kind="stable")[:, :top]
    listed = np.take_along_axis(shares, order, axis=1) > 0
    owners, columns = listed.nonzero()[0], order[listed]
    facts = [each[owners, columns].tolist() for each in (shares, cells, *ranges)]
    for j, n_levels in schema.n_levels.items():
        names, at = [*schema.levels[schema.features[j]], None], np.flatnonzero(columns == j)
        codes = known_codes(np.array([cells[owners[at], j], ranges[0, owners[at], j]]), n_levels)
        for i, observed, expected in zip(at.tolist(), *codes.tolist(), strict=True):
            facts[1][i], facts[2][i] = names[observed], names[expected]
            facts[3][i] = facts[4][i] = None
    features = np.array(schema.features, object)[columns].tolist()
    seen_by = np.where(deciding == COARSE, "coarse", "fine").astype(object)[owners].tolist()
    reasons: list[Reason] = [
        {"feature": f, "share": s, "observed": o, "expected": e, "low": a, "high": b, "view": v}
        for f, s, o, e, a, b, v in zip(features, *facts, seen_by, strict=True)
    ]
    ends = listed.sum(axis=1).cumsum().tolist()
    return [reasons[start:end] for start, end in zip([0, *ends], ends, strict=False)]
