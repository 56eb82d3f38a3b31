"""How to split one component in two: along the directions in which its rows look least Gaussian."""

from typing import NamedTuple

import numpy as np

from gmm.arrays import Flags, Floats
from gmm.data.rows import Rows
from gmm.fitting.objective import Objective
from gmm.fitting.search.degeneracies import size_penalties
from gmm.kernels.cuts import divergences, threshold
from gmm.model.covariance import eigh
from gmm.model.statistics import Statistics

MOST_ROWS = 2048  # of a component: enough to show a cluster that is a small part of it
_AXES = 8  # principal axes that are tried, beside the columns themselves
_ALIKE = 0.8  # the correlation from which two projections would give much the same cut
_HEAVY_TAILS = 1.1  # times a Gaussian's kurtosis: there may be a core inside a halo


class Split(NamedTuple):
    gain: float  # in log-likelihood, estimated on the component's own rows
    halves: Statistics


def best(
    whole: Statistics,
    rows: Rows,
    sides: list[Flags],
    objective: Objective,
    least_rows: float,
    steps: int,
) -> Split:
    """The best of the `cuts` of some of a component's rows after a step of EM, and `steps` more."""
    if not sides:  # equal halves, the heaviest component's first
        return Split(-1e12 / (1 + whole.counts[0]), Statistics.stack([whole * 0.5, whole * 0.5]))
    parent = objective.maximize(whole)
    before, trials = rows.statistics(parent), []
    for side in sides:
        part = rows[side].statistics(parent)
        pair = objective.maximize(Statistics.stack([part, before + part * -1]))
        trials.append(rows.statistics(pair))
    after = max(trials, key=lambda trial: trial.log_likelihood)
    for _ in range(steps):
        after = rows.statistics(objective.maximize(after))
    # What the new parameters gain from noise does not grow with the rows.
    factor, chance = whole.counts[0] / rows.size[1], (parent.n_parameters + 1) / 2
    gain = (after.log_likelihood - before.log_likelihood - chance) * factor + chance
    return Split(gain - size_penalties(after.counts * factor, least_rows).sum(), after * factor)


def cuts(points: Floats, weights: Floats, least: int, rng: np.random.Generator) -> list[Flags]:
    """A few ways to divide the points, each leaving `least` on either side if there are so many."""
    if len(points) < 2:
        return []
    least, weights = min(least, len(points) // 2), weights / weights.sum()
    centred = (points - weights @ points).T
    matrix = (centred * weights) @ centred.T
    varying = matrix.diagonal() > 1e-24
    if not varying.any():
        return []
    spectrum, axes = eigh(matrix)
    kept = spectrum > 1e-10 * spectrum[-1]
    white = (axes[:, kept] / np.sqrt(spectrum[kept])).T @ centred
    radii, rank = np.einsum("ij,ij->j", white, white), len(white)

    # Two clusters show as skewness, or as extreme kurtosis, along the line between them.
    stretched = white * (weights * radii)
    by_kurtosis = eigh(stretched @ white.T)[1].T
    skew, random = stretched.sum(axis=1), rng.standard_normal(rank)
    skew, random = skew / (np.sqrt(skew @ skew) + 1e-300), random / np.sqrt(random @ random)
    directions = np.array([skew, by_kurtosis[0], by_kurtosis[-1], random])
    columns = centred[varying] / np.sqrt(matrix.diagonal()[varying, None])
    projections = np.ascontiguousarray(
        np.concatenate([white[-_AXES:], directions @ white, columns])
    )

    departures = np.empty(len(projections))
    divergences(projections, weights, departures)
    ranked = (-departures).argsort(kind="stable")
    unlike = ranked[abs(projections @ (projections[ranked[0]] * weights))[ranked] < _ALIKE]
    sides = [_cut(projections[i], weights, least) for i in (ranked[0], *unlike[:1])]
    if weights @ radii**2 > _HEAVY_TAILS * rank * (rank + 2):
        sides.append(radii > np.sort(radii)[min(len(radii) - least, len(radii) * 2 // 3) - 1])
    return [side for side in sides if 0 < np.count_nonzero(side) < len(side)]


def _cut(x: Floats, weights: Floats, least: int) -> Flags:
    order = x.argsort()
    edge = threshold(x[order], weights[order], max(least, 1))
    return x > edge if edge < x[order[-1]] else x >= edge
