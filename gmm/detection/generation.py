"""Values that a detector makes up: for missing cells, for new rows, and along a cycle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.detection.baseline.terms import Baseline
from gmm.detection.summaries import LEAST_ROWS, Summary
from gmm.detection.views import Views
from gmm.errors import DataError, OptionError
from gmm.kernels.baseline import DAY, SLOT, WEEK
from gmm.model.conditional import Conditionals

_REFERENCE_DRAWS = 4096  # among which a few drawn rows are ranked
_MONDAY = 4 * DAY * SLOT  # the first one since 1970
_MOST_TRIALS = 2**16  # rows × levels scored at a time


@dataclass(frozen=True)
class Cycle:
    """One feature's median and central 95%, by hours since midnight, or since Monday began."""

    feature: str
    period: Literal["day", "week"]
    hours: list[float]
    expected: list[float]
    low: list[float]
    high: list[float]


def impute(baseline: Baseline, views: Views, given: Floats) -> tuple[Floats, Floats]:
    """The rows with their missing features filled, and each cell's standard deviation."""
    filled, deviations, width = given.copy(), np.zeros(given.shape), baseline.width
    for key in set(range(width)).intersection(term.key for term in baseline.terms):
        at = np.flatnonzero(np.isnan(given[:, key]))
        filled[at, key] = _likeliest_levels(baseline, views, filled[at], key)
    values, limits = baseline.forward(filled)[0], views.limits
    for batch in views.mixture.batches(values):
        inverse = baseline.inverse(filled[batch])

        def moments(cells: Conditionals, inverse: Floats = inverse) -> tuple[Floats, Floats]:
            shifts, factors = inverse[:, cells.rows, cells.columns, None]
            means, variances = shifts + factors * cells.means, factors**2 * cells.variances
            return baseline.transforms.moments(means, variances, cells.columns)

        found, deviations[batch, :width] = views.mixture.fill(values[batch], moments)
        found = found.clip(*limits) if limits.size else found
        filled[batch, :width] = np.where(np.isnan(values[batch]), found, filled[batch, :width])
    deviations[:, list(views.mixture.categories)] = np.where(
        np.isnan(given[:, list(views.mixture.categories)]), np.nan, 0
    )
    return filled, deviations


def _likeliest_levels(baseline: Baseline, views: Views, rows: Floats, key: int) -> Floats:
    """For a category that sets other columns' levels, so that those tell it."""
    n_levels = baseline.schema.n_levels[key]
    found, size = np.empty(len(rows)), max(1, _MOST_TRIALS // n_levels)
    for start in range(0, len(rows), size):
        trials = rows[start : start + size].repeat(n_levels, axis=0)
        trials[:, key] = np.arange(len(trials)) % n_levels
        values, log_jacobian = baseline.forward(trials)
        log_density = views.mixture.evaluate(values)[0] + np.asarray(log_jacobian)
        found[start : start + size] = log_density.reshape(-1, n_levels).argmax(axis=1)
    return found


def sample(
    baseline: Baseline,
    views: Views,
    summaries: Sequence[Summary],
    n: int,
    rng: np.random.Generator,
) -> tuple[Floats, Integers]:
    """Rows and their components. Point masses are drawn exactly."""
    if n < 0:
        raise OptionError(f"cannot draw {n} rows")
    piled = [j for j in views.mixture.numeric if any(summaries[j].atoms)]
    values, components = views.mixture.sample(max(n, _REFERENCE_DRAWS * bool(piled)), rng)
    rows = np.full((len(values), len(baseline.schema.features)), np.nan)
    rows[:, : baseline.width] = values
    if baseline.span:
        rows[:, baseline.time] = np.floor(rng.uniform(*baseline.span, len(rows)))
    if (counts := baseline.entity_rows) is not None and (
        counts := counts * (counts >= LEAST_ROWS)
    ).any():
        rows[:, -1] = rng.choice(len(counts), len(rows), p=counts / counts.sum())
    rows[:, : baseline.width] = baseline.backward(values, rows)
    for j in piled:
        rows[:, j] = _with_atoms(rows[:, j], summaries[j], rng.random())
    return rows[:n], components[:n]


def _with_atoms(cells: Floats, summary: Summary, offset: float) -> Floats:
    """The draws, moved by rank onto the summary's distribution, which keeps their dependence."""
    ranks = (np.argsort(np.argsort(cells)) + offset) / len(cells)
    knots, ends, atoms = np.array([summary.values, summary.cumulative, summary.atoms])
    moved = np.interp(ranks, np.column_stack([ends - atoms, ends]).ravel(), knots.repeat(2))
    # Past the outermost knots, only the mixture knows the tails.
    moved = np.where(ranks < ends[0] - atoms[0], np.minimum(cells, knots[0]), moved)
    return np.asarray(np.where(ranks > ends[-1], np.maximum(cells, knots[-1]), moved))


def cycles(baseline: Baseline, views: Views, entity: str | None) -> list[Cycle]:
    schema, code = baseline.schema, np.nan
    if entity is not None and baseline.entity is not None:
        name = schema.features[baseline.entity]
        if (code := schema.converters[name](entity)) == len(schema.levels[name]):
            raise DataError(f"training saw no {name} called {entity!r}", column=name)
    found = []
    for j in views.mixture.numeric.tolist():
        own = [x for x in baseline.terms if x.column == j and x.period and x.table.any()]
        if periods := {x.period for x in own if x.key is None or code in x.keys}:
            slots = np.arange(DAY if periods == {"day"} else WEEK)
            rows = np.full((len(slots), len(schema.features)), np.nan)
            if baseline.entity is not None:
                rows[:, baseline.entity] = code
            shifts, factors = baseline.inverse(rows, _MONDAY + (slots + 0.5) * SLOT)[:, :, j]
            band = views.mixture.marginal(j).quantile([[0.5], [0.025], [0.975]])
            band = baseline.transforms.backward(shifts + factors * band, np.array(j))
            band = band.clip(*views.limits[:, j]) if views.limits.size else band
            period: Literal["day", "week"] = "day" if len(slots) == DAY else "week"
            found.append(
                Cycle(schema.features[j], period, (slots * SLOT / 3600).tolist(), *band.tolist())
            )
    return found
