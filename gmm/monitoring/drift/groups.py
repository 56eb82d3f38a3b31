"""Find dense groups among the rows that a mixture finds unusual.

Each is one more Gaussian, grown from a row's nearest neighbours in competition with the mixture.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from gmm.arrays import Floats, Integers
from gmm.fitting.objective import Objective
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.structures import STRUCTURES

_RARE, _UNUSUAL = 0.002, 0.05  # p-values up to which a row may start a group, first and later
_SMALLEST = 8  # rows
_WIDEST = 2.0  # in the components' standard deviations; anything wider is scatter
_CONTRAST = 4  # how many times denser than the mixture a group is at its centre
_SEEDS, _TRIES, _STEPS = 512, 6, 15
_FULL = STRUCTURES["full"]


def dense_groups(
    mixture: Mixture, values: Floats, p_values: Floats
) -> Iterator[tuple[Integers, Floats]]:
    """Each group's rows and its centre. `values` are in the mixture's units."""
    free = np.flatnonzero((p_values <= 0.5) & ~(abs(values) > 1e100).any(axis=1))
    unusual = free[p_values[free] <= _UNUSUAL]
    if len(unusual) < _SMALLEST:
        return
    shape = (mixture.weights[:, None, None] * covariance.matrices(mixture.blocks)).sum(axis=0)
    # The most unusual rows hold the small groups, and a spread of the others the large ones.
    unusual = unusual[np.argsort(p_values[unusual], kind="stable")]
    seeds = np.union1d(unusual[:_SEEDS], unusual[:: -(-len(unusual) // _SEEDS)])
    neighbours, radii = _neighbourhoods(mixture, values[seeds], shape.diagonal())
    # The log of how many rows the mixture expects at each one, which a group has to outdo.
    rival = mixture.evaluate(values)[0] + np.log(len(values))
    near = np.flatnonzero(rival > rival.max() - 1000)
    for limit in np.repeat([_RARE, _UNUSUAL], _TRIES):
        allowed = np.where(p_values[seeds] <= limit, radii, np.inf)
        if np.isinf(allowed[best := allowed.argmin()]):
            continue
        start = seeds[neighbours[best]]
        rows, group = _grown(mixture, shape, values, rival, start, free)
        radii[np.isin(seeds[neighbours], np.append(rows, start)).any(axis=1)] = np.inf
        if group is None or _wraps_a_component(group, mixture, len(rows) / len(values)):
            continue
        # Where a component has only widened, its fringe is unexplained too, but no group.
        others = np.setdiff1d(near, rows, assume_unique=True)
        centre, rivals = _centres(group), (mixture, _widened(mixture, values[others]))
        contrast = group.evaluate(centre)[0][0] - max(m.evaluate(centre)[0][0] for m in rivals)
        if contrast + np.log(len(rows) / len(values)) > np.log(_CONTRAST):
            free = np.setdiff1d(free, rows, assume_unique=True)
            yield rows, centre[0]


def _grown(
    mixture: Mixture, shape: Floats, values: Floats, rival: Floats, rows: Integers, free: Integers
) -> tuple[Integers, Mixture | None]:
    """Alternate between a Gaussian for the rows and the rows that it wins. None if not dense."""
    candidates, rival = values[free], rival[free]
    reach = scipy.special.chdtri(mixture.n_columns, 1e-4)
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
    # Missing cells are filled from a Gaussian at the rows' own mean.
    cells = np.ma.masked_invalid(rows[:, mixture.numeric])
    mean = np.where(cells.count(axis=0), cells.mean(axis=0).data, mixture.weights @ mixture.means)
    overall = {j: mixture.weights[None] @ table for j, table in tables.items()}
    about = Mixture.assemble(np.ones(1), mean[None], shape[None], _FULL, overall)
    statistics = about.statistics(rows)
    ratios = statistics.scatter[0].diagonal() / len(rows) / shape.diagonal()
    scale = max(float(np.median(ratios)), 1e-4) if d else 1.0
    levels = {j: 0.1 * table[0] for j, table in overall.items()}
    # The imaginary rows count for less than they spread, which lets a small group grow.
    scatter = (d + 8) * scale * shape + np.diag(1e-9 * statistics.scatter[0].diagonal())
    return Objective(_FULL, scatter, d + 2, levels=levels).maximize(statistics), scale**0.5


def _depths(group: Mixture, rows: Floats) -> Floats:
    """Twice the log-density that each row lacks to the group's peak, in its observed cells."""
    peaks = np.where(np.isnan(rows), np.nan, _centres(group))
    return 2 * (group.evaluate(peaks)[0] - group.evaluate(rows)[0])


def _wraps_a_component(group: Mixture, mixture: Mixture, share: float) -> bool:
    """Whether the group is the halo of known clusters, whose centres lie well inside it."""
    inside = _depths(group, _centres(mixture)) < 2 + mixture.n_columns / 2
    return bool(mixture.weights @ inside > share / 4)


def _widened(mixture: Mixture, rows: Floats) -> Mixture:
    """The mixture with the rows' spread about its own means."""
    found, pool = mixture.statistics(rows), mixture.structure.pool
    counts = pool(covariance.spread(found.counts, found.squares))
    blocks = (pool(found.squares) + mixture.blocks) / (counts + 1)
    return Mixture.assemble(
        mixture.weights, mixture.means, blocks, mixture.structure, mixture.categories
    )


def _centres(mixture: Mixture) -> Floats:
    """Each component as a row: its mean and its commonest levels."""
    rows = np.empty((mixture.n_components, mixture.n_columns))
    rows[:, mixture.numeric] = mixture.means
    for j, table in mixture.categories.items():
        rows[:, j] = table.argmax(axis=1)
    return rows


def _neighbourhoods(mixture: Mixture, rows: Floats, variances: Floats) -> tuple[Integers, Floats]:
    """Each row's nearest rows and their squared radius, to which NaNs and other levels add."""
    filled = mixture.impute(rows)[0]
    numbers = filled[:, mixture.numeric] / np.sqrt(variances)
    numbers = (numbers - np.median(numbers, axis=0)).clip(-1e6, 1e6)
    own = (numbers**2).sum(axis=1) + np.isnan(rows).sum(axis=1)
    distances = own + own[:, None] - 2 * numbers @ numbers.T
    for j in mixture.categories:
        distances += 2 * (filled[:, j] != filled[:, j, None])
    nearest = np.argpartition(distances, _SMALLEST - 1)[:, :_SMALLEST]
    return nearest, np.take_along_axis(distances, nearest, axis=1).max(axis=1)
