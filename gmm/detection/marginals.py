"""Put the log-densities of rows with missing cells on the scale of complete rows.

A marginal density has fewer dimensions, and other units, than a full one. What compares is the
share of the mixture's own draws that would score lower with the same cells observed.
"""

from dataclasses import dataclass

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.caching import cached_property
from gmm.kernels import marginals as kernels
from gmm.kernels.simd import NARROW
from gmm.model.mixture import Mixture

_DEPTHS = np.concatenate([np.geomspace(1e-2, 1e4, 400), np.geomspace(2e4, 1e300, 100)])
_LOG_DEPTHS = np.log(_DEPTHS)


@dataclass(frozen=True)
class Marginals:
    mixture: Mixture

    def evaluate(self, values: Floats, counts: Integers) -> tuple[Floats, Floats, Floats, Floats]:
        """Score rows that lack `counts` of their cells.

        Returns the log-densities; the responsibilities; the log-densities of complete rows that are
        just as unusual; and the rows filled from their likeliest components, since a mean over
        components may lie between them.
        """
        mixture, filled = self.mixture, values.copy()
        log_density, equivalent = np.empty(len(values)), np.empty(len(values))
        responsibilities = np.empty((len(values), mixture.n_components))
        top, log_rarities = self._complete

        def work(batch: slice) -> None:
            given, rows = mixture.conditionals(values[batch]), filled[batch]
            log_density[batch] = equivalent[batch] = given.log_density
            responsibilities[batch], at = given.responsibilities, np.flatnonzero(counts[batch])
            volumes = np.zeros((len(rows), self._terms.shape[2]))
            volumes[given.rows, : mixture.n_components] = given.log_volumes
            rarity = self._log_rarity(rows[at], given.log_density[at], volumes[at])
            equivalent[batch][at] = top - np.exp(np.interp(rarity, log_rarities, _LOG_DEPTHS))

            owners, cells = given.responsibilities.argmax(axis=1), np.arange(len(given.rows))
            rows[given.rows, given.columns] = given.means[cells, owners[given.rows]]
            for j, table in mixture.categories.items():
                missing = np.isnan(rows[:, j])
                rows[missing, j] = table.argmax(axis=1)[owners[missing]]

        mixture.for_batches(work, values)
        return log_density, responsibilities, equivalent, filled

    def _log_rarity(self, rows: Floats, log_density: Floats, volumes: Floats) -> Floats:
        rarity = np.empty(len(rows))
        kernels.rarity(rows, log_density, volumes, self._terms, rarity)
        return np.log(rarity)

    @cached_property
    def _terms(self) -> Floats:
        """As `kernels.rarity` takes them."""
        mixture, k = self.mixture, self.mixture.n_components
        terms = np.zeros((mixture.n_columns + 2, 3, k + -k % NARROW))
        terms[mixture.numeric, 1:] = 0.5
        for j, table in mixture.categories.items():
            peak = np.log(table.max(axis=1))
            depths = peak[:, None] - np.log(table)
            mean = (table * depths).sum(axis=1)
            terms[j, :, :k] = peak, mean, (table * (depths - mean[:, None]) ** 2).sum(axis=1)
        terms[-1] = terms.sum(axis=0)
        terms[-1, 1:] += 1e-9  # no depth is quite certain
        terms[-1, 0, :k] += mixture.packed.offsets
        terms[-2, 0, :k], terms[-2, 0, k:] = mixture.log_weights, -np.inf
        return terms

    @cached_property
    def _complete(self) -> tuple[float, Floats]:
        """The highest peak, and the log rarity of complete rows at each of the depths below it."""
        top, n = float(self._terms[-1, 0, : self.mixture.n_components].max()), len(_DEPTHS)
        volumes = np.zeros((n, self._terms.shape[2]))
        return top, self._log_rarity(np.empty((n, 0)), top - _DEPTHS, volumes)
