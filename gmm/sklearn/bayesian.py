"""scikit-learn's `BayesianGaussianMixture`."""

from typing import Any

import numpy as np

from gmm.arrays import Floats
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.errors import OptionError
from gmm.fitting.fitter import Fitter
from gmm.fitting.result import Fit
from gmm.fitting.variational import Dirichlet, Posterior, StickBreaking
from gmm.model.mixture import Mixture
from gmm.sklearn.base import BaseMixture

_RIDGE = 1e-12  # of a column's sum of squares: keeps the default prior proper if columns repeat


class BayesianGaussianMixture(BaseMixture):
    """A Gaussian mixture by variational Bayes, with scikit-learn's parameters and priors.

    Parameters
    ----------
    n_components : int
        An upper bound. Components that the rows do not need keep their prior and a tiny weight.
    weight_concentration_prior_type : "dirichlet_process" or "dirichlet_distribution"
    weight_concentration_prior : float, optional
        1 / `n_components` by default.
    mean_precision_prior : float, optional
        How many rows the prior mean counts as; 1 by default.
    mean_prior : (d,), optional
        The rows' mean by default.
    degrees_of_freedom_prior : float, optional
        d by default.
    covariance_prior : (d, d); (d,) for "diag"; float for "spherical"; optional
        The rows' covariance by default.
    covariance_type, tol, reg_covar, max_iter, n_init, init_params
        As in `GaussianMixture`, like `random_state`, `warm_start` and the two for progress.

    Attributes
    ----------
    weight_concentration_ : (K,), or a pair of them for a Dirichlet process
    mean_precision_, degrees_of_freedom_ : (K,)
        The posterior's parameters. The other attributes are those of `GaussianMixture`.
    """

    def __init__(
        self,
        *,
        n_components: Any = 1,
        covariance_type: Any = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _options(self, rows: Rows) -> dict[str, Any]:
        k, d = self.n_components, rows.values.shape[1]
        if not isinstance(k, int | np.integer) or k < 1:
            raise OptionError(f"n_components must be a whole number from 1 up, not {k!r}")
        mean, scale = _moments(rows)
        by_type = {"diag": scale.diagonal(), "spherical": scale.diagonal().mean()}
        defaults = {
            "weight_concentration_prior": 1 / k,
            "mean_precision_prior": 1.0,
            "mean_prior": mean,
            "degrees_of_freedom_prior": d,
            "covariance_prior": by_type.get(str(self.covariance_type), scale),
        }
        for name, default in defaults.items():
            setattr(self, f"{name}_", default if (given := getattr(self, name)) is None else given)
        scale = self.covariance_prior_
        prior = {
            "weight_prior": self.weight_concentration_prior_type,
            "weight_concentration": self.weight_concentration_prior_,
            "mean_precision": self.mean_precision_prior_,
            "mean": self.mean_prior_,
            "degrees_of_freedom": self.degrees_of_freedom_prior_,
            "scale": scale if np.ndim(scale) else [scale] * d,
        }
        return {"method": "variational", "prior": prior}

    def _start(self, fitter: Fitter, rows: Rows) -> Mixture:
        """The search's components, and after them as many empty ones as are missing."""
        found, slots = fitter.start(rows)[0], np.arange(self.n_components)
        padded = found.reordered(slots.clip(max=found.n_components - 1))
        empty = slots >= found.n_components
        return padded.with_log_weights(np.where(empty, -1e100, padded.log_weights))

    def _keep(self, fit: Fit, rows: Rows) -> None:
        posterior = fit.posterior
        assert posterior is not None
        self._keep_components(posterior.centre, posterior.weights.mean)
        concentrations, freedom = posterior.weights.concentrations, posterior.degrees_of_freedom
        self.weight_concentration_ = tuple(concentrations) if self._process else concentrations
        self.mean_precision_ = posterior.mean_precisions
        self.degrees_of_freedom_ = freedom[0] if self.covariance_type_ == "tied" else freedom
        self.lower_bounds_ = fit.trace[1:]

    def _for_e_step(self) -> Mixture:
        centre, kind = self.mixture_, StickBreaking if self._process else Dirichlet
        weights = kind(np.array(self.weight_concentration_, float))
        freedom = np.broadcast_to(self.degrees_of_freedom_, centre.n_components)
        return Posterior(centre, weights, np.asarray(self.mean_precision_), freedom).for_e_step()

    @property
    def _process(self) -> bool:
        return self.weight_concentration_prior_type == "dirichlet_process"


def _moments(rows: Rows) -> tuple[Floats, Floats]:
    """The mean and the unbiased covariance, with each missing cell at its column's mean."""
    variances = Columns.of(rows.draw(1000, 0)).variances
    weights = rows.frequencies / min(1, rows.frequencies.mean())
    centred = rows.values.astype(np.float64)
    missing = np.isnan(centred)
    centred[missing] = 0
    mean = weights @ centred / (weights @ ~missing)
    centred -= mean
    centred[missing] = 0
    squares = centred.T * weights @ centred
    scale = (squares + squares.T) / 2 / max(weights.sum() - 1, 1)
    return mean, scale + np.diag(_RIDGE * weights.sum() * variances)
