"""Variational Bayes (Bishop 2006, section 10.2) as one more objective for the EM loop.

The posterior's means and covariances follow from the M-step of a MAP fit, and all else from the
components' counts. Its E-step is that of a mixture whose weights are lowered by its uncertainty.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from gmm.arrays import Floats
from gmm.errors import OptionError
from gmm.fitting import priors
from gmm.fitting.objective import Objective
from gmm.fitting.regularization import Regularizer
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure
from gmm.options import Prior


@dataclass(frozen=True)
class Dirichlet:
    """A distribution of weights."""

    concentrations: Floats  # (K,)
    absent: float = 0.0  # the concentration of further components, which hold no rows

    @property
    def mean(self) -> Floats:
        return self.concentrations / self.concentrations.sum()  # type: ignore[no-any-return]

    @property
    def mean_log(self) -> Floats:
        total = self.concentrations.sum() + self.absent
        digammas: Floats = scipy.special.digamma(np.append(self.concentrations, total))
        return digammas[:-1] - float(digammas[-1])

    @property
    def log_normalizer(self) -> float:
        total = self.concentrations.sum() + self.absent
        return float(scipy.special.gammaln(self.concentrations).sum() - math.lgamma(total))

    def given(self, counts: Floats) -> "Dirichlet":
        return replace(self, concentrations=self.concentrations + counts)


@dataclass(frozen=True)
class StickBreaking:
    """A Dirichlet process's weights: each takes a Beta-distributed part of what is left."""

    concentrations: Floats  # (2, K): for a component, and for those after it

    @property
    def mean(self) -> Floats:
        taken, left = self.concentrations / self.concentrations.sum(axis=0)
        weights: Floats = taken * np.append(1, left[:-1].cumprod())
        return weights / weights.sum()  # type: ignore[no-any-return]

    @property
    def mean_log(self) -> Floats:
        digamma = scipy.special.digamma
        taken, left = digamma(self.concentrations) - digamma(self.concentrations.sum(axis=0))
        return taken + np.append(0, left[:-1].cumsum())  # type: ignore[no-any-return]

    @property
    def log_normalizer(self) -> float:
        return float(scipy.special.betaln(*self.concentrations).sum())

    def given(self, counts: Floats) -> "StickBreaking":
        after = np.append(counts[:0:-1].cumsum()[::-1], 0)
        return StickBreaking(self.concentrations + np.array([counts, after]))


@dataclass(frozen=True)
class Posterior:
    """Each component is normal-Wishart, with `centre`'s mean and precision as its expectations."""

    centre: Mixture
    weights: Dirichlet | StickBreaking
    mean_precisions: Floats  # (K,)
    degrees_of_freedom: Floats  # (K,)

    @property
    def log_determinant_bias(self) -> Floats:
        """E log |precision| - log |E precision|."""
        d, freedom = self.centre.means.shape[1], self.degrees_of_freedom
        digammas = scipy.special.digamma((freedom[:, None] - np.arange(d)) / 2)
        return digammas.sum(axis=1) - d * np.log(freedom / 2)  # type: ignore[no-any-return]

    def for_e_step(self) -> Mixture:
        """Its components' log-densities are the expectations of the true ones."""
        d = self.centre.means.shape[1]
        uncertainty = (d / self.mean_precisions - self.log_determinant_bias) / 2
        return self.centre.with_log_weights(self.weights.mean_log - uncertainty)


@dataclass(frozen=True, kw_only=True)
class Variational(Objective):
    """The evidence lower bound. `scatter_rows` is the prior's degrees of freedom.

    A mixture's `weights` are here the components' fractions of the `total` weight of the rows.
    """

    weight_prior: Dirichlet | StickBreaking
    total: float
    is_bound = True

    @classmethod
    def of(
        cls,
        regularizer: Regularizer,
        prior: Prior,
        most: int,
        statistics: Statistics,
        structure: Structure,
    ) -> "Variational":
        """For the components behind `statistics`, out of `most` that the prior allows for."""
        k, d = statistics.centres.shape
        mean, scale, freedom = priors.completed(
            prior, regularizer.columns, most, structure.diagonal
        )
        if freedom <= max(d - 1, 0):
            raise OptionError(f"prior.degrees_of_freedom must be more than {max(d - 1, 0)}")
        plain = regularizer.objective(statistics, structure)
        alike = np.full(k, prior.weight_concentration or 1 / most)
        return cls(
            structure,
            scatter=scale if regularizer.strength == "auto" else scale + plain.scatter,
            scatter_rows=freedom,
            mean=mean,
            mean_rows=prior.mean_precision,
            levels=plain.levels,
            floor=plain.floor,
            weight_prior=StickBreaking(np.array([np.ones(k), alike]))
            if prior.weight_prior == "dirichlet_process"
            else Dirichlet(alike, (most - k) * alike[0]),
            total=float(statistics.counts.sum()),
        )

    def posterior(self, mixture: Mixture) -> Posterior:
        counts = self.total * mixture.weights
        behind = np.full_like(counts, counts.mean()) if self.structure.shared else counts
        weights = self.weight_prior.given(counts)
        return Posterior(mixture, weights, self.mean_rows + counts, self.scatter_rows + behind)

    def mixture(self, *parts: Any, **named: Any) -> Mixture:
        return self.posterior(super().mixture(*parts, **named)).for_e_step()

    def log_prior(self, mixture: Mixture) -> float:
        """Minus the posterior's Kullback-Leibler divergence from the prior."""
        posterior, (k, d) = self.posterior(mixture), mixture.means.shape
        weights = posterior.weights.log_normalizer - self.weight_prior.log_normalizer
        weights -= self.total * float(mixture.weights @ posterior.weights.mean_log)
        ratios = self.mean_rows / posterior.mean_precisions
        means = d / 2 * (1 + np.log(ratios) - ratios).sum()
        before, after = self.scatter_rows, posterior.degrees_of_freedom
        log_scale = covariance.whiten(self.scatter[None])[1][0] - d * math.log(2)
        precisions = (
            (before - after) / 2 * posterior.log_determinant_bias
            + after * d / 2 * (1 - np.log(after / 2))
            + scipy.special.multigammaln(after / 2, d)
        ).sum() + k * (before / 2 * log_scale - scipy.special.multigammaln(before / 2, d))
        return float(super().log_prior(mixture) + weights + means + precisions)

    def occupied(self, mixture: Mixture) -> Mixture:
        """A proper mixture at the posterior's mean, of the components that hold a row."""
        weights, counts = self.posterior(mixture).weights.mean, self.total * mixture.weights
        parts = (mixture.means, mixture.blocks, mixture.structure, mixture.categories)
        kept = np.flatnonzero(counts >= min(0.5, counts.max()))
        return Mixture.assemble(weights, *parts).reordered(kept, mixture.schema)
