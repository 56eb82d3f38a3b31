"""Find anomalies among the training rows: strays, and small groups of their own.

One mixture cannot judge its own training rows, because it gives a small group a component and a
stray a long tail. So a panel of quick mixtures judges them, each without its light components.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmm.arrays import Array, Flags, Floats
from gmm.data.rows import Rows
from gmm.detection.marginals import Marginals
from gmm.fitting.fitter import Fit, Fitter
from gmm.model import covariance
from gmm.model.mixture import Mixture

_PANEL = (8, 8, 12, 12, 16, 16, 24, 24, 32, 32)  # components; full and diagonal in turn
_PANEL_ROWS = 2000
_APART = 4  # standard deviations
_REMOTE = 20  # likewise: how far a sparse column's other values lie from its zeros, at least
_ABSURD = 1000  # nats under the typical row; honest heavy tails reach a few hundred
_CLEARLY = 1e-3  # the tail probability past which a row is no normal one


@dataclass(frozen=True)
class Panel:
    """Passes the rows whose mean log-density reaches their cluster's cutoff."""

    members: list[Marginals]
    clusters: Mixture
    cutoffs: Floats  # one for each component of `clusters`

    def passes(self, values: Array) -> Flags:
        owners = self.clusters.evaluate(values)[1].argmax(axis=1)
        passed: Flags = _mean_level(self.members, values) >= self.cutoffs[owners]
        return passed


def convene(fitter: Fitter, contamination: float) -> Panel:
    """A panel that fails three times the contamination, since its ranking is rough."""
    rows, rng = fitter.sample, fitter.rng
    members = []
    for i, k in enumerate(_PANEL):
        some = rows[rng.permutation(len(rows))[: min(_PANEL_ROWS, 1 + len(rows) * 7 // 10)]]
        search = fitter.searcher(
            fitter.counted(some), covariance.structure("diag" if i % 2 else "full")
        )
        k = min(k, max(2, len(some) // 10), fitter.count_distinct(some))
        members.append(Marginals(_heavy_part(search.started("k-means++", k, race=1).mixture)))
    levels, weights = _mean_level(members, rows.values), rows.frequencies
    share = min(3 * contamination, (contamination + 0.5) / 2)

    # A cluster above the bound is normal, however diffuse, and must keep most of its rows.
    clusters = fitter.survey(rows[: 2 * _PANEL_ROWS], most=min(8, int(1 / contamination)))
    owners = clusters.evaluate(rows.values)[1].argmax(axis=1)
    cutoffs = np.full(clusters.n_components, _quantile(levels, weights, share))
    for k in np.flatnonzero(_distinct(clusters) & (clusters.weights > contamination)).tolist():
        if (own := owners == k).any():
            cutoffs[k] = min(cutoffs[k], _quantile(levels[own], weights[own], 1.5 * share))
    return Panel(members, clusters, cutoffs)


def strays(fit: Fit, rows: Rows) -> Panel | None:
    """A panel that fails the rows of any far component too small to be more than a few strays."""
    mixture = fit.mixture
    counts = mixture.weights * max(fit.n_rows, rows.size[1])
    tiny = (counts < 3.5) & (mixture.weights < 0.02)
    tiny &= (mixture.distances[~tiny] > 100 + 10 * len(mixture.numeric)).all(axis=0)
    if not tiny.any() or tiny.all():
        return None
    return Panel([Marginals(mixture)], mixture, np.where(tiny, np.inf, -np.inf))


@dataclass(frozen=True)
class Verdict:
    """Which rows are clearly not from a mixture that was fitted to the panel's choice."""

    panel: Panel  # of that one mixture
    explains_tail: bool  # whether the other rows' tail is as light as the mixture's own
    blinds: bool  # whether so many of them lie far out that the threshold would too


def judge(
    mixture: Mixture, held_out: Sequence[tuple[Mixture, Rows]], contamination: float
) -> Verdict:
    """From all rows, each scored by a mixture that has not seen it.

    Minus the log of a normal row's tail probability is exponential. Fitting to trimmed rows
    stretches it, so its scale is measured in the bulk, where there are no anomalies.
    """
    levels = np.concatenate([Marginals(own).comparable(rows.values) for own, rows in held_out])
    weights = np.concatenate([rows.frequencies for _, rows in held_out])
    marginals = Marginals(mixture)
    rarity = marginals.rarity(levels)
    near, far = (
        max(0.2, min(0.8, 1 - 3 * contamination)),
        max(0.45, min(0.95, 1 - 1.25 * contamination)),
    )
    start, end = _quantile(rarity, weights, near), _quantile(rarity, weights, far)
    scale = max(1, (end - start) / np.log((1 - near) / (1 - far)))

    def beyond(probability: float) -> Flags:
        return rarity > start + float(scale * np.log((1 - near) / probability))

    bound = _quantile(levels, weights, contamination)
    rejected = beyond(_CLEARLY) & (levels < bound)
    cutoff = -np.inf
    if rejected.any():
        cutoff = (levels[rejected].max() + levels[~rejected].min()) / 2
    tail = np.average(beyond(0.02)[~rejected], weights=weights[~rejected])
    explains_tail = (
        len(levels) >= 200 and scale < 3 and tail < 0.02 + 2 * (0.02 / len(levels)) ** 0.5
    )
    drop = _quantile(levels, weights, 0.5) - _quantile(levels[~rejected], weights[~rejected], 0.005)
    panel = Panel([marginals], mixture, np.full(mixture.n_components, cutoff))
    return Verdict(panel, explains_tail, blinds=drop > _ABSURD + 5 * mixture.n_columns)


def _mean_level(members: list[Marginals], values: Array) -> Floats:
    return sum((member.comparable(values) for member in members), np.zeros(1)) / len(members)


def _heavy_part(mixture: Mixture) -> Mixture:
    """The components of at least average weight."""
    return mixture.reordered(np.flatnonzero(mixture.weights >= 0.999 / mixture.n_components))


def _distinct(mixture: Mixture) -> Flags:
    """The components that lie apart from all heavier ones, unlike a halo around them."""
    distances = mixture.distances
    heavier = mixture.weights[None] > mixture.weights[:, None]
    around = (distances < _APART**2) & (distances.T < _REMOTE**2)
    return np.asarray(~(heavier & around).any(axis=1))


def _quantile(values: Floats, weights: Floats, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
