"""Quick, blurred mixtures of many components: the members of the fine and the coarse view.

A member's last M-step adds up each fold's statistics. Leaving one fold's out gives a member that
has not seen it, at no further pass over the rows.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.rows import Rows
from gmm.data.units import FOLDS
from gmm.detection.memory import Memory
from gmm.detection.summaries import LEAST_ROWS
from gmm.fitting.objective import Objective
from gmm.fitting.search import starts
from gmm.kernels.layout import Packed
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import STRUCTURES, Structure

_ROWS_A_COMPONENT = 10  # at least, on average
_SEEDING_ROWS = 4096
_LEVEL_ROWS = 2  # imaginary rows with the table's own levels, in each component


@dataclass(frozen=True)
class Recipe:
    n_members: int
    n_components: int
    n_rows: int | None  # that each member draws; None is all
    most_full_columns: int  # past this, components are diagonal
    blur: float  # of a column's variance, added to every component's: detail below that is noise
    heavy_only: bool  # whether only components of at least 1 / n_components count

    def plan(self, n_rows: float, width: int) -> tuple[int, float]:
        """How many components to fit, and the least weight of one that counts."""
        k = int(np.clip(n_rows // _ROWS_A_COMPONENT, 1, self.n_components))
        # In few columns, many components would tile one cluster, and its rim would not count.
        return (min(k, max(width, 2) + 1), 1 / k) if self.heavy_only else (k, 0)


FINE_RECIPE = Recipe(
    n_members=1, n_components=32, n_rows=None, most_full_columns=64, blur=0.1, heavy_only=False
)
# A small sample seldom holds enough anomalies for a heavy component.
COARSE_RECIPE = Recipe(
    n_members=6, n_components=10, n_rows=200, most_full_columns=4, blur=0.03, heavy_only=True
)


@dataclass(frozen=True)
class Ensemble:
    """Mixtures that each score a row by their nearest component, and are averaged."""

    members: Sequence[Mixture]
    blur: Floats  # the variance added in each numeric column
    least_weight: float  # of the components that count

    @cached_property
    def counted(self) -> list[Mixture]:
        return [
            x.reordered(_at_least(x.weights, self.least_weight)) if self.least_weight else x
            for x in self.members
        ]

    @cached_property
    def packed(self) -> tuple[Packed, Integers]:
        """All counted components side by side, and where each member's start and the last end."""
        parts = [member.packed for member in self.counted]
        model = parts[0]._replace(
            means=np.concatenate([x.means for x in parts]),
            whiteners=np.concatenate([x.whiteners for x in parts]),
            offsets=np.concatenate([x.offsets for x in parts]),
            log_levels=np.hstack([x.log_levels for x in parts]),
        )
        return model, np.cumsum([0, *(len(x.means) for x in parts)])


def fit(recipe: Recipe, rows: Rows, scales: Floats, rng: np.random.Generator) -> Ensemble:
    """The ensemble of these rows, whose numeric columns have these standard deviations."""
    step, least_weight, drafts = _drafts(recipe, rows, scales, rng)
    members = [step.pruned(step.blurred(own.statistics(start))) for start, own, _ in drafts]
    return Ensemble(members, step.blur, least_weight)


def cross_fit(
    recipe: Recipe, rows: Rows, folds: Integers, scales: Floats, rng: np.random.Generator
) -> list[Ensemble]:
    """For each fold an ensemble that has not seen it, and last that of `fit`."""
    step, least_weight, drafts = _drafts(recipe, rows, scales, rng)
    by_fold = [step.by_fold(fold_sums(x, own, folds[at]), least_weight) for x, own, at in drafts]
    return _ensembles(by_fold, step.blur, least_weight)


def _drafts(
    recipe: Recipe, rows: Rows, scales: Floats, rng: np.random.Generator
) -> tuple["_MStep", float, list[tuple[Mixture, Rows, Integers]]]:
    """The M-step, the least weight, and each member before its last step, with its rows."""
    structure = STRUCTURES["full" if len(scales) <= recipe.most_full_columns else "diag"]
    step = _MStep(structure, recipe.blur * scales**2, _level_priors(rows))
    size = min(recipe.n_rows or len(rows), len(rows))
    (k, least_weight), drafts = recipe.plan(size, rows.values.shape[1]), []
    for _ in range(recipe.n_members):
        at = _draw(rows, size, rng)
        own = rows[at] if size == len(rows) else Rows(rows.values[at], rows.schema)
        seeded = _seeded(own[:_SEEDING_ROWS], k, recipe, step, rng)
        drafts.append((step.pruned(step.blurred(seeded)), own, at))
    return step, least_weight, drafts


def cross_update(
    recipe: Recipe,
    old: Ensemble,
    weight: float,
    rows: Rows,
    folds: Integers,
    rng: np.random.Generator,
) -> list[Ensemble]:
    """As `cross_fit`, for a batch beside the `old` rows, which have this total `weight`.

    Components that have faded away make room for new ones, which the batch seeds.
    """
    share = rows.size[1] / (weight + rows.size[1])
    priors = {j: share * prior for j, prior in _level_priors(rows).items()}
    step = _MStep(old.members[0].structure, old.blur, priors)
    (k, least_weight), by_fold = recipe.plan(weight + rows.size[1], rows.values.shape[1]), []
    for start in old.members:
        memory = Memory.of(start, weight, 0).statistics
        if (room := min(k - start.n_components, int(len(rows) // _ROWS_A_COMPONENT))) > 0:
            fresh = _seeded(
                rows[rng.permutation(len(rows))[:_SEEDING_ROWS]], room, recipe, step, rng
            )
            start = step.whole(Statistics.stack([memory, step.blurred(fresh * (room / k))]))
            memory = Statistics.stack([memory, fresh * 0])
        sums = fold_sums(start, rows, folds)
        by_fold.append(step.by_fold(sums, least_weight, memory))
    return _ensembles(by_fold, old.blur, least_weight)


def _ensembles(by_fold: list[list[Mixture]], blur: Floats, least_weight: float) -> list[Ensemble]:
    *unseen, final = zip(*by_fold, strict=True)
    return [*(Ensemble(each, blur, 0) for each in unseen), Ensemble(final, blur, least_weight)]


def fold_sums(mixture: Mixture, rows: Rows, folds: Integers) -> list[Statistics]:
    """The rows' statistics without each fold, unless nothing would be left, and last with all."""
    parts = [rows[folds == f].statistics(mixture) for f in range(FOLDS)]
    whole = functools.reduce(operator.add, parts)
    sums = [functools.reduce(operator.add, parts[:f] + parts[f + 1 :]) for f in range(FOLDS)]
    return [*(each if each.counts.any() else whole for each in sums), whole]


@dataclass(frozen=True)
class _MStep:
    structure: Structure
    blur: Floats
    level_priors: dict[int, Floats]

    def blurred(self, statistics: Statistics) -> Statistics:
        # The second term keeps a component that spans a huge distance invertible.
        extra = statistics.counts[:, None] * self.blur + 1e-9 * covariance.variances(
            statistics.squares
        )
        extra = extra if self.structure.diagonal else covariance.matrices(extra)
        return replace(statistics, squares=statistics.squares + extra)

    def whole(self, statistics: Statistics) -> Mixture:
        return Objective(self.structure, np.zeros(1), levels=self.level_priors).maximize(statistics)

    def pruned(self, statistics: Statistics, least_rows: float = LEAST_ROWS) -> Mixture:
        """Without components on too few rows, which would make them normal and give them away."""
        return self.whole(statistics[_at_least(statistics.counts, least_rows)])

    def by_fold(
        self, sums: list[Statistics], least_weight: float, memory: Statistics | None = None
    ) -> list[Mixture]:
        """A member from each of `fold_sums`. Those without a fold are cut as the final one is."""
        sums = [self.blurred(x) if memory is None else self.blurred(x) + memory for x in sums]
        counts = sums[-1].counts * (sums[-1].counts >= LEAST_ROWS)
        counted = _at_least(counts, least_weight * counts.sum())
        least_rows = LEAST_ROWS * (FOLDS - 1) / FOLDS
        unseen = [x[counted] if x.counts[counted].any() else x for x in sums[:-1]]
        return [*(self.pruned(x, least_rows) for x in unseen), self.pruned(sums[-1])]


def _at_least(amounts: Floats, least: float) -> Integers:
    """The components that reach `least`, or else the largest."""
    return np.flatnonzero(amounts >= min(least * (1 - 1e-9), amounts.max()))


def _level_priors(rows: Rows) -> dict[int, Floats]:
    priors = {}
    for j, n_levels in rows.schema.n_levels.items():
        seen = rows.values[:, j] < n_levels
        codes = rows.values[seen, j].astype(int).clip(0)
        counts = np.bincount(codes, rows.frequencies[seen], n_levels + 1) + 0.5
        priors[j] = _LEVEL_ROWS * counts / counts.sum()
    return priors


def _draw(rows: Rows, size: int, rng: np.random.Generator) -> Integers:
    """All rows in random order, or fewer in proportion to their weights."""
    if size == len(rows) or rows.weights is None:
        return rng.choice(len(rows), size, replace=False)
    return rng.choice(len(rows), size, p=rows.weights / rows.size[1])


def _seeded(
    rows: Rows, k: int, recipe: Recipe, step: _MStep, rng: np.random.Generator
) -> Statistics:
    """The statistics of the partition that k-means++ seeds."""
    priors, variances = step.level_priors, step.blur / recipe.blur
    numbers = np.delete(rows.values, list(priors), axis=1)
    seen = ~np.isnan(numbers)
    medians = np.sort(numbers, axis=0)[seen.sum(axis=0) // 2, range(len(variances))]
    centre = np.where(np.isnan(medians), 0, medians)  # NaN sorts last, so only if none is seen
    points = [np.where(seen, (numbers - centre) / np.sqrt(variances), 0).clip(-1e6, 1e6)]
    points += [rows.values[:, j, None] == np.argsort(-prior)[:k] for j, prior in priors.items()]
    labels = starts.partition("k-means++", np.hstack(points), rows.frequencies, k, rng)
    tables = {j: prior[None] / prior.sum() for j, prior in priors.items()}
    blocks = variances[None] if step.structure.diagonal else np.diag(variances)[None]
    about = Mixture.assemble(np.ones(1), centre[None], blocks, step.structure, tables)
    return Statistics.stack([rows[labels == part].statistics(about) for part in range(k)])
