"""The outcome of a fit."""

from dataclasses import dataclass

from gmm.fitting.selection import criteria
from gmm.fitting.selection.sizes import Candidate
from gmm.fitting.variational import Posterior
from gmm.model.mixture import Mixture


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    trace: list[float]  # the log-likelihood at the start of the final run and after each iteration
    converged: bool
    n_rows: float  # the total weight
    regularization: float
    candidates: list[Candidate]  # empty unless there was a choice
    posterior: Posterior | None = None  # of a variational fit, with its empty components
    slack: float = 0.0  # a variational `trace` is a lower bound, which ends this far below
    n_fixed: int = 0  # of the mixture's parameters, which were given rather than fitted

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1] + self.slack

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    @property
    def n_parameters(self) -> int:
        return self.mixture.n_parameters - self.n_fixed

    @property
    def bic(self) -> float:
        return criteria.bic(self.log_likelihood, self.n_parameters, self.n_rows)

    @property
    def aic(self) -> float:
        return criteria.aic(self.log_likelihood, self.n_parameters)
