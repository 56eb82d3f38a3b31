"""Find dense groups among the rows that a mixture finds unusual.

Each is one more Gaussian, grown from a row's nearest neighbours in competition with the mixture.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from gmm import covariance
from gmm.arrays import Floats, Integers
from gmm.mixture import Mixture
from gmm.objective import Objective
from gmm.statistics import Statistics

_UNUSUAL = 0.05  # the p-value up to which a row may start a group
_SMALLEST = 8  # rows
_WIDEST = 2.0  # in the components' standard deviations; anything wider is scatter
_CONTRAST = 10  # how many times denser than the mixture a group is at its centre
_SEEDS, _TRIES, _STEPS = 512, 12, 15
_FULL = covariance.structure("full")


def dense_groups(
    mixture: Mixture, values: Floats, p_values: Floats
) -> Iterator[tuple[Integers, Floats]]:
    """Each group's rows and its centre. `values` are in the mixture's units."""
    free = np.flatnonzero((p_values <= 0.5) & ~(abs(values) > 1e100).any(axis=1))
    unusual = free[p_values[free] <= _UNUSUAL]
    if len(unusual) < _SMALLEST:
        return
    # The most unusual rows hold the small groups, and a spread of the others the large ones.
    unusual = unusual[np.argsort(p_values[unusual], kind="stable")]
    seeds = np.union1d(unusual[:_SEEDS], unusual[:: -(-len(unusual) // _SEEDS)])
    shape = (mixture.weights[:, None, None] * covariance.matrices(mixture.blocks)).sum(axis=0)
    distances = _distances(mixture, values[seeds], shape.diagonal())
    neighbours = np.argpartition(distances, _SMALLEST - 1)[:, :_SMALLEST]
    radii = np.take_along_axis(distances, neighbours, axis=1).max(axis=1)
    # A group that holds its own against the whole batch has to make up for its small share.
    rival = mixture.evaluate(values)[0] + np.log(len(values))
    for _ in range(_TRIES):
        if np.isinf(radii[best := radii.argmin()]):
            return
        start = seeds[neighbours[best]]
        rows, group = _grown(mixture, shape, values, rival, start, free)
        radii[np.isin(seeds[neighbours], np.append(rows, start)).any(axis=1)] = np.inf
        if group is None:
            continue
        centre = _centre(group)
        contrast = group.evaluate(centre)[0] - mixture.evaluate(centre)[0]
        if contrast[0] + np.log(len(rows) / len(values)) > np.log(_CONTRAST):
            free = np.setdiff1d(free, rows, assume_unique=True)
            yield rows, centre[0]


def _grown(
    mixture: Mixture, shape: Floats, values: Floats, rival: Floats, rows: Integers, free: Integers
) -> tuple[Integers, Mixture | None]:
    """Alternate between a Gaussian for the rows and the rows that it wins. None if not dense."""
    candidates, rival = values[free], rival[free]
    reach = chdtri(mixture.n_columns, 1e-4)
    for _ in range(_STEPS):
        group, width = _fitted(mixture, shape, values[rows])
        if width > _WIDEST:
            return rows, None
        log_density = group.evaluate(candidates)[0]
        won = np.flatnonzero(log_density + np.log(len(rows)) > rival)
        won = free[won[_depths(group, candidates[won]) < reach]]
        if len(won) < _SMALLEST:
            return rows, None
        rows, previous = won, rows
        if len(np.setxor1d(rows, previous, assume_unique=True)) <= len(rows) // 200:
            break
    return rows, group


def _fitted(mixture: Mixture, shape: Floats, rows: Floats) -> tuple[Mixture, float]:
    """One Gaussian that leans towards `shape` at the rows' own scale, and that scale."""
    d, tables = len(shape), mixture.categories
    # Gaps are filled from a Gaussian at the rows' own mean.
    cells = np.ma.masked_invalid(rows[:, mixture.numeric])
    mean = np.where(cells.count(axis=0), cells.mean(axis=0).data, mixture.weights @ mixture.means)
    overall = {j: mixture.weights[None] @ table for j, table in tables.items()}
    about = Mixture.assemble(np.ones(1), mean[None], shape[None], _FULL, overall)
    statistics = Statistics.of(about, rows)
    ratios = statistics.scatter[0].diagonal() / len(rows) / shape.diagonal()
    scale = max(float(np.median(ratios)), 1e-4) if d else 1.0
    levels = {j: 0.1 * table[0] for j, table in overall.items()}
    # The imaginary rows count for less than they spread, which lets a small group grow.
    scatter = (d + 8) * scale * shape + np.diag(1e-9 * statistics.scatter[0].diagonal())
    return Objective(_FULL, scatter, d + 2, levels=levels).maximize(statistics), scale**0.5


def _depths(group: Mixture, rows: Floats) -> Floats:
    """Twice the log-density that each row lacks to the group's peak, with the same gaps."""
    peaks = np.where(np.isnan(rows), np.nan, _centre(group))
    return 2 * (group.evaluate(peaks)[0] - group.evaluate(rows)[0])


def _centre(group: Mixture) -> Floats:
    """One row: the mean, and the commonest levels."""
    return group.impute(np.full((1, group.n_columns), np.nan))[0]


def _distances(mixture: Mixture, rows: Floats, variances: Floats) -> Floats:
    """Squared, in standard deviations. A gap or another level adds a typical difference."""
    filled = mixture.impute(rows)[0]
    numbers = filled[:, mixture.numeric] / np.sqrt(variances)
    numbers = (numbers - np.median(numbers, axis=0)).clip(-1e6, 1e6)
    own = (numbers**2).sum(axis=1) + np.isnan(rows).sum(axis=1)
    distances: Floats = own + own[:, None] - 2 * numbers @ numbers.T
    for j in mixture.categories:
        distances += 2 * (filled[:, j] != filled[:, j, None])
    return distances
