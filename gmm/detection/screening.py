"""The one way to set rows aside: they lie further from the main mass than its own tail explains.

The tail is taken to fall as a power of the distance, which is slower than any honest tail does. So
only a break in it counts, however heavy it is.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.data.units import FOLDS
from gmm.detection import ensembles
from gmm.detection.summaries import LEAST_ROWS, robust_scale
from gmm.model import covariance
from gmm.model.mixture import Mixture

_AUTO_SHARE = 0.15  # the bound that contamination="auto" stands for
# Unasked, only wild values go: so few, and so many deviations out, that they are surely mistakes.
_WILD_SHARE, _WILD_DISTANCE = 0.016, 50
_STRAY_SHARE = 0.004  # and strays: too few to be a group, or to change the false-alarm rate
SUSPECT_SHARE = 0.1  # more remote rows than this are a population, unless the caller says not
_SLACK = 1.25  # a share in a sample may exceed its bound by chance
_ANCHORS = np.array([0.85, 0.97])  # the quantiles of the normal rows through which the tail runs
_FALSE_DISCOVERIES = 0.1  # of the rows set aside, the share that may be normal,
_MOST_LOST = 0.005  # and of the normal rows, the share that may be set aside
_APART = 10  # how much further out than an admitted population a row must lie to be set aside
# Few components: many would tile a cluster, and its own rim would seem to break off.
_CORE = ensembles.Recipe(
    n_members=1, n_components=4, n_rows=4096, most_full_columns=64, blur=0.03, heavy_only=False
)
_WIDENING = 0.05  # of the whole covariance, added to each of the core's components
_CLIPS = 10, 1e4  # robust deviations at which values are clipped: to rank rows, and to fit them


@dataclass(frozen=True)
class Screen:
    """Passes the rows within `cutoff` of the core, a mixture of their numeric columns."""

    core: Mixture | None
    numeric: Integers
    cutoff: float

    def passes(self, values: Floats) -> Flags:
        if self.core is None:
            return np.ones(len(values), bool)
        return distances(self.core, values, self.numeric) < self.cutoff


@dataclass(frozen=True)
class Remoteness:
    """How far each row of a sample lies from the main mass of the others."""

    core: Mixture | None
    numeric: Integers
    distances: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: Rows, bound: float, rng: np.random.Generator) -> Self:
        """The core is fitted without the share `bound` that a coarse view finds least usual."""
        numeric = np.delete(np.arange(rows.values.shape[1]), list(rows.schema.n_levels))
        folds = rng.integers(FOLDS, size=len(rows))  # a new stretch of time is no anomaly
        weights, trim = rows.frequencies, _SLACK * bound
        if not len(numeric):
            return cls(None, numeric, np.ones(len(rows)), weights)
        values = rows.values[:, numeric]
        centres, scales = np.transpose([robust_scale(x, min(trim, 0.25)) for x in values.T])
        scales = np.maximum(scales, 3e-7 * np.maximum(abs(centres), 1e-100))  # as float32 rounds

        def clipped(reach: float) -> Rows:
            cells = values.clip(centres - reach * scales, centres + reach * scales)
            return Rows(cells, Schema.unnamed(len(numeric)), rows.weights)

        near = clipped(_CLIPS[0])
        coarse = ensembles.fit(ensembles.COARSE_RECIPE, near, scales, rng)
        log_density = np.mean([x.evaluate(near.values)[0] for x in coarse.counted], axis=0)
        kept = log_density >= np.quantile(log_density, trim, weights=weights, method="inverted_cdf")
        # Only ties, and too few rows for a shape, call for a blur that would hide a thin direction.
        ties = 1 - np.array([len(np.unique(x, equal_nan=False)) for x in values.T]) / len(rows)
        need = np.minimum(ties + (_CORE.n_components * len(numeric) / len(rows)) ** 2, 1)
        core_rows = clipped(_CLIPS[1])[kept]
        *unseen, core = ensembles.cross_fit(_CORE, core_rows, folds[kept], scales * need**0.5, rng)
        found = np.empty(len(rows))
        for f, each in enumerate(unseen):
            found[folds == f] = distances(_widened(each), values[folds == f])
        return cls(_widened(core), numeric, found, weights)

    def screen(self, bound: float, least: float = 0.0) -> Screen:
        """The screen for at most the share `bound` of the rows, and none nearer than `least`."""
        return Screen(self.core, self.numeric, cutoff(self.distances, self.weights, bound, least))


def of_training(
    rows: Rows, contamination: float | Literal["auto"], rng: np.random.Generator
) -> tuple[Remoteness, Screen]:
    """The rows' remoteness, and the screen that `contamination` asks for."""
    bound = _AUTO_SHARE if contamination == "auto" else contamination
    remoteness = Remoteness.of(rows, bound or SUSPECT_SHARE, rng)
    wild = remoteness.screen(max(_WILD_SHARE, 2 / len(rows)), _WILD_DISTANCE)
    remote = remoteness.screen(bound or min(_STRAY_SHARE, (LEAST_ROWS - 1.5) / len(rows)))
    screen = min(wild, remote, key=lambda each: each.cutoff)
    empties_a_column = np.isnan(rows.values[screen.passes(rows.values)]).all(axis=0).any()
    return remoteness, replace(screen, core=None) if empties_a_column else screen


def _widened(core: ensembles.Ensemble) -> Mixture:
    """Each component with a part of the whole covariance, lest its edge seem a break."""
    (mixture,) = core.members
    blocks, weights = mixture.blocks, mixture.weights
    whole = np.tensordot(
        weights, blocks + covariance.outer(mixture.means - weights @ mixture.means, blocks), 1
    )
    return Mixture.assemble(
        weights, mixture.means, blocks + _WIDENING * whole, mixture.structure, {}
    )


def distances(mixture: Mixture, values: Floats, columns: Integers | slice = slice(None)) -> Floats:
    """√(1 + r²), where r is the Mahalanobis distance of a row's numbers to its own component."""
    peaks, depths = mixture.packed.offsets, np.empty(len(values))

    def work(batch: slice) -> None:
        cells = values[batch, columns].astype(np.float64)
        cells[:, list(mixture.categories)] = np.nan
        given = mixture.conditionals(cells)
        owners = given.responsibilities.argmax(axis=1)
        depth = peaks[owners] - given.log_density - np.log(given.responsibilities.max(axis=1))
        incomplete, firsts = np.unique(given.rows, return_index=True)
        depth[incomplete] += given.log_volumes[firsts, owners[incomplete]]
        depths[batch] = depth

    mixture.for_batches(work, values)
    return np.asarray(np.sqrt(1 + 2 * depths.clip(0, 1e300)))


def cutoff(
    distances: Floats, weights: Floats, bound: float, least: float = 0.0, tested: float = 1.0
) -> float:
    """The distance from which rows are set aside: Benjamini and Hochberg's rule, on a power tail.

    For each number of outermost rows, the tail is drawn through the others. It must leave just
    those rows beyond the point at which it has few enough normal ones left. `tested` is the share
    of the weight that is on trial.
    """
    logs, index = np.unique(np.log(distances), return_inverse=True)
    shares = np.bincount(index, weights)[::-1].cumsum() / weights.sum()
    most = min(_SLACK * bound, 0.49)
    counts = np.arange(min(shares.searchsorted(most, "right"), len(logs) - 1) + 1)
    # Equal rows count once here, or a point mass would leave no tail at all.
    near, far = np.interp(np.outer(_ANCHORS, len(logs) - 1 - counts), range(len(logs)), logs)
    found = np.maximum(np.append(0, shares)[counts], 1 / len(distances)) / tested
    chance = np.minimum(_FALSE_DISCOVERIES * found, _MOST_LOST)
    tails = np.log(1 - _ANCHORS)
    limits = far + (far - near) * (tails[1] - np.log(chance)) / (tails[0] - tails[1])
    limits = np.maximum(limits, np.log(max(least, np.sqrt(1 - 2 * np.log(_MOST_LOST / 10)))))
    admitted, aside = logs[::-1][counts], np.append(np.inf, logs[::-1])[counts]
    limits = np.where(admitted < limits, limits, admitted + np.log(_APART))
    return float(np.exp(min(limits[aside >= limits][-1], 700)))
