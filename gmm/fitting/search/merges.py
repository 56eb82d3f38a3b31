"""Which components to merge: those whose union costs the least likelihood."""

from typing import NamedTuple

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.fitting.em import State
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics

_NEIGHBOURS = 2  # by overlap, and as many by distance
_SLIGHT = 1e-3  # a responsibility, or an overlap, that adds nothing to a cost


class Merge(NamedTuple):
    cost: float  # in log-likelihood
    a: int
    b: int


def ranked(
    state: State, responsibilities: Floats, weights: Floats, penalties: Floats
) -> list[Merge]:
    """The promising pairs, cheapest first.

    The cost is what EM's lower bound loses when the pair's responsibilities are added: a wider
    component, less the mixing weights' entropy, plus the entropy of the pair's overlap. Being
    rid of component k saves `penalties[k]`.
    """
    mixture, statistics = state.mixture, state.statistics
    members = list(map(np.flatnonzero, np.ascontiguousarray((responsibilities > _SLIGHT).T)))
    overlaps = np.array(
        [responsibilities[rows, k] @ responsibilities[rows] for k, rows in enumerate(members)]
    )
    a, b = _neighbours(mixture, overlaps)
    counts = np.maximum(statistics.counts, 1e-9)
    both = counts[a] + counts[b]
    own = np.minimum(np.arange(len(counts)), len(mixture.blocks) - 1)
    blocks, volumes = mixture.blocks[own], counts * mixture.log_determinants[own]
    apart = (mixture.means[a] - mixture.means[b]) * (np.sqrt(counts[a] * counts[b]) / both)[:, None]
    merged = covariance.outer(apart, blocks)
    for side in (a, b):
        merged += blocks[side] * covariance.spread(counts[side] / both, blocks)
    if not mixture.structure.shared:
        merged = mixture.structure.pool(merged)
    costs = (both * covariance.whiten(merged)[1] - volumes[a] - volumes[b]) / 2
    costs -= _entropy(counts[a], counts[b])
    for table in statistics.levels.values():
        costs += _entropy(counts[a], counts[b]) - _entropy(table[a], table[b]).sum(axis=1)
    for pair in np.flatnonzero(overlaps[a, b] > _SLIGHT):
        rows = members[a[pair]]
        costs[pair] += (
            _entropy(responsibilities[rows, a[pair]], responsibilities[rows, b[pair]])
            @ weights[rows]
        )
    costs = np.nan_to_num(costs - np.maximum(penalties[a], penalties[b]), nan=np.inf)
    return sorted(map(Merge, costs.tolist(), a.tolist(), b.tolist()))


def disjoint(offers: list[Merge], n: int) -> list[tuple[int, int]]:
    """Up to n pairs that can be merged at once.

    A pair that touches a chosen one needs a new cost, and may be cheaper than those after it.
    """
    pairs: list[tuple[int, int]] = []
    taken: set[int] = set()
    passed_over = np.inf
    for cost, a, b in offers:
        if len(pairs) == n or cost > passed_over + abs(passed_over):
            break
        if taken.isdisjoint((a, b)):
            pairs.append((a, b))
            taken.update((a, b))
        else:
            passed_over = min(passed_over, cost)
    return pairs


def apply(statistics: Statistics, pairs: list[tuple[int, int]]) -> Statistics:
    """The statistics with each pair added into one component."""
    heavier_first = [sorted(pair, key=lambda k: -statistics.counts[k]) for pair in pairs]
    a, b = np.array(heavier_first).T
    others = np.delete(np.arange(len(statistics.counts)), pairs)
    return Statistics.stack([statistics[others], statistics[a] + statistics[b]])


def _neighbours(mixture: Mixture, overlaps: Floats) -> tuple[Integers, Integers]:
    """The pairs that are close or overlap, each once."""
    k, distances = mixture.n_components, mixture.distances
    chosen = np.zeros((k, k), bool)
    for remoteness in (np.minimum(distances, distances.T), -overlaps):
        np.fill_diagonal(remoteness, np.inf)
        nearest = np.argsort(remoteness, axis=1, kind="stable")[:, :_NEIGHBOURS]
        np.put_along_axis(chosen, nearest, True, axis=1)
    a, b = np.nonzero(np.triu(chosen | chosen.T, 1))
    return a, b


def _entropy(a: Floats, b: Floats) -> Floats:
    """The entropy, in total, of not knowing which of two amounts an item came from."""
    a, b = a + 1e-300, b + 1e-300
    return -a * np.log(a / (a + b)) - b * np.log(b / (a + b))
