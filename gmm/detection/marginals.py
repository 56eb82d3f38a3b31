"""Put the log-densities of rows with gaps on the scale of complete rows.

A marginal density has fewer dimensions, and other units, than a full one. What compares is the
share of the mixture's own draws that would score lower with the same cells observed.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy  # loads `special` on first use, so complete rows never pay for it

from gmm.arrays import Flags, Floats
from gmm.model.mixture import Mixture

_DEPTHS = np.concatenate([np.geomspace(1e-2, 1e4, 400), np.geomspace(2e4, 1e300, 100)])


@dataclass(frozen=True)
class Marginals:
    mixture: Mixture

    def completed(self, values: Floats) -> tuple[Floats, Floats]:
        """For rows with gaps, the log-density of a complete row that is just as unusual, and the
        rows filled from their likeliest components. A mean over components may lie between them.
        """
        result, filled = np.empty(len(values)), values.copy()
        for batch in self.mixture.batches(values):
            given, gaps = self.mixture.conditionals(values[batch]), np.isnan(values[batch])
            log_volumes = np.zeros(given.shares.shape)
            log_volumes[given.rows] = given.log_volumes
            rarity = self._rarity(given.log_density, ~gaps, log_volumes)
            top, log_rarities = self._complete
            result[batch] = top - np.exp(np.interp(np.log(rarity), log_rarities, np.log(_DEPTHS)))

            owners = given.shares.argmax(axis=1)
            means = given.means[np.arange(len(given.rows)), owners[given.rows]]
            filled[batch][given.rows, given.columns] = means
            for j, table in self.mixture.categories.items():
                filled[batch][gaps[:, j], j] = table.argmax(axis=1)[owners[gaps[:, j]]]
        return result, filled

    def _rarity(self, log_density: Floats, seen: Flags, log_volumes: Floats) -> Floats:
        """Minus the log of the share of the mixture's draws that score lower.

        A draw's depth below its component's peak is taken to be gamma-distributed.
        """
        peaks, means, variances = self._costs
        depths = self._peaks + log_volumes + seen @ peaks - log_density[:, None]
        mean, variance = seen @ means + 1e-9, seen @ variances + 1e-9
        wobble = np.sqrt(variance) / (3 * mean)  # Wilson and Hilferty's normal approximation
        z = (np.cbrt(np.maximum(depths, 0) / np.maximum(mean, 1e-6)) - 1) / wobble + wobble
        tails = scipy.special.log_ndtr(-z) + self._log_weights
        top = tails.max(axis=1)
        log_tail: Floats = top + np.log(np.exp(tails - top[:, None]).sum(axis=1))
        return np.maximum(-log_tail, 1e-12)

    @functools.cached_property
    def _log_weights(self) -> Floats:
        return np.log(np.maximum(self.mixture.weights, 1e-300))

    @functools.cached_property
    def _peaks(self) -> Floats:
        d = len(self.mixture.numeric)
        return self._log_weights - (self.mixture.log_determinants + d * math.log(2 * math.pi)) / 2

    @functools.cached_property
    def _costs(self) -> Floats:
        """What each column adds, by component, to the peak and to the depth's mean and variance."""
        costs = np.full((3, self.mixture.n_columns, self.mixture.n_components), 0.5)
        costs[0] = 0
        for j, table in self.mixture.categories.items():
            peak = np.log(table.max(axis=1))
            depths = peak[:, None] - np.log(table)
            mean = (table * depths).sum(axis=1)
            costs[:, j] = peak, mean, (table * (depths - mean[:, None]) ** 2).sum(axis=1)
        return costs

    @functools.cached_property
    def _complete(self) -> tuple[float, Floats]:
        """The highest peak, and the log rarity of complete rows at each of the depths below it."""
        top = float((self._peaks + self._costs[0].sum(axis=0)).max())
        seen = np.ones((1, self.mixture.n_columns), bool)
        return top, np.log(self._rarity(top - _DEPTHS, seen, np.zeros((1, 1))))
