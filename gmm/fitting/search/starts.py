"""The classic starts. Each partitions the rows around K centres, chosen without regard to units."""

import numpy as np
import scipy

from gmm.arrays import Floats, Integers
from gmm.data.columns import Columns
from gmm.model.mixture import Mixture
from gmm.model.structures import STRUCTURES, Structure
from gmm.options import StartMethod

_LEAST_ROWS, _ROWS_A_CENTRE = 4096, 64  # enough to place the centres
_KMEANS_TRIES, _LLOYD_STEPS = 3, 30
_LLOYD_TOLERANCE = 3e-3  # of the inertia; EM makes finer moves better
_LEAP = 1.5  # in Ward's distance from one merge to the next; noise seldom gives as much
_TREE_ROWS = 512  # agglomeration takes time in the square of this


def independent(columns: Columns, structure: Structure) -> Mixture:
    """One component with each column's own mean and variance."""
    variances = structure.pool(columns.variances[None])
    blocks = variances if structure.diagonal else np.diag(columns.variances)[None]
    tables = {j: columns.level_counts[j] + extra for j, extra in columns.level_smoothing.items()}
    tables = {j: table[None] / table.sum() for j, table in tables.items()}
    return Mixture.assemble(np.ones(1), columns.means[None].copy(), blocks, structure, tables)


def partition(
    method: StartMethod, points: Floats, weights: Floats, k: int, rng: np.random.Generator
) -> Integers:
    """Each embedded row's part, from 0 to k - 1. The rows must be in random order."""
    size = max(_LEAST_ROWS, _ROWS_A_CENTRE * k)
    few = points[:size], weights[:size]
    if method == "kmeans":  # on a part of the rows, a try is cheap beside a step of EM
        tries = range(_KMEANS_TRIES if len(points) > size else 1)
        centres = min((_kmeans(*few, k, rng) for _ in tries), key=lambda found: found[1])[0]
    elif method == "agglomerative":
        centres = _agglomerated(points[: max(_TREE_ROWS, 4 * k)], k)
    elif method == "random":  # anywhere in the rows' spread
        blend = rng.standard_normal((k, len(points))) * np.sqrt(weights / weights.sum())
        mean = np.average(points, axis=0, weights=weights)
        centres = mean + blend @ (points - mean)
    else:
        centres = _seeds(*few, k, rng, far_apart=method == "k-means++")
    labels: Integers = _nearest(centres).score(points).responsibilities.argmax(axis=1)
    for empty in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        largest = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[largest[np.argsort(points[largest, 0])[: len(largest) // 2]]] = empty
    return labels


def evident_size(points: Floats, most: int) -> int:
    """The most clusters, up to `most`, whose further merging costs suddenly more; or else 1."""
    if len(points) < 3:
        return 1
    costs = scipy.cluster.hierarchy.ward(points[:_TREE_ROWS])[::-1, 2][:most]
    return int(np.flatnonzero(costs[:-1] > _LEAP * costs[1:]).max(initial=-1)) + 2


def _kmeans(
    points: Floats, weights: Floats, k: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The centres that Lloyd's algorithm finds, and their inertia."""
    centres, inertia = _seeds(points, weights, k, rng, far_apart=True), np.inf
    for _ in range(_LLOYD_STEPS):
        statistics = _nearest(centres).statistics(points, weights)
        centres, before, inertia = centres + statistics.shifts, inertia, statistics.squares.sum()
        if inertia >= (1 - _LLOYD_TOLERANCE) * before:
            break
    return centres, inertia


def _agglomerated(points: Floats, k: int) -> Floats:
    """The centres left by merging the clusters that cost the least likelihood if all are alike.

    That is Ward's method: model-based agglomeration (Banfield and Raftery 1993) under EII.
    """
    if min(k, len(points)) == 1:
        return points[:1]
    tree = scipy.cluster.hierarchy.ward(points)
    labels = scipy.cluster.hierarchy.fcluster(tree, k, "maxclust")
    members = labels == np.unique(labels)[:, None]
    return members @ points / members.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _nearest(centres: Floats) -> Mixture:
    """A mixture so narrow that its E-step is the assignment step of k-means."""
    k = len(centres)
    narrow = np.full(centres.shape, 1e-20)
    return Mixture.assemble(np.full(k, 1 / k), centres, narrow, STRUCTURES["diag"], {})


def _seeds(
    points: Floats, weights: Floats, k: int, rng: np.random.Generator, far_apart: bool
) -> Floats:
    """Rows drawn by weight; if `far_apart`, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    norms = np.einsum("ij,ij->i", points, points)
    distances, chosen = np.full(len(points), np.inf), list[int]()
    n_trials = 2 + int(np.log(k)) if far_apart else 1
    for _ in range(k):
        odds = weights * (distances if far_apart and chosen else distances > 1e-12) + 1e-300
        bounds = odds.cumsum()
        trials = bounds[:-1].searchsorted(bounds[-1] * rng.random(n_trials), "right")
        to_trials = np.maximum(norms[trials, None] + norms - 2 * points[trials] @ points.T, 0)
        outcomes = np.minimum(distances, to_trials)
        best = (outcomes @ weights).argmin()
        distances = outcomes[best]
        chosen.append(trials[best])
    return points[chosen]
