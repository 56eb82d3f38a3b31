"""scikit-learn's `GaussianMixture`."""

from typing import Any

import numpy as np

from gmm.arrays import Floats
from gmm.data.rows import Rows
from gmm.errors import OptionError
from gmm.fitting.fitter import Fitter
from gmm.fitting.interface import warn_of_strays
from gmm.fitting.result import Fit
from gmm.fitting.selection import criteria
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.structures import STRUCTURES, Structure
from gmm.sklearn.base import BaseMixture


class GaussianMixture(BaseMixture):
    """A Gaussian mixture by EM. The parameters are scikit-learn's; "auto" ones need no tuning.

    Parameters
    ----------
    n_components : int, a list of candidates, or "auto"
        The number K of components. Candidates are compared by BIC.
    covariance_type : "full", "tied", "diag", "spherical", an mclust code, a list, or "auto"
        The covariances' structure, or candidates for it. "auto" compares all 14.
    tol : float or "auto"
        Stop when less than this is left to gain, in nats a row. 0 takes `max_iter` steps.
    reg_covar : float or "auto"
        A number is added to every variance, in the data's units.
    max_iter : int
        Under 100, or with `tol=0`, the steps are textbook EM's.
    n_init : int
        Independent searches, of which the best is kept.
    init_params : "auto", "kmeans", "k-means++", "random", "random_from_data" or "agglomerative"
        "auto" searches by splits and merges. A named start is the best of four short runs.
    weights_init : (K,), optional
    means_init : (K, d), optional
    precisions_init : in the shape of `covariances_`, optional
        Where EM starts. Those that are not given are estimated from the rows.
    random_state : int, RandomState or None
        The source of every random choice, in `fit` and in `sample`.
    warm_start : bool
        Whether `fit` goes on from the fitted attributes.
    verbose, verbose_interval : int
        Whether to print progress, and every how many iterations.

    Attributes
    ----------
    weights_ : (K,)
    means_ : (K, d)
    covariances_, precisions_, precisions_cholesky_ : (K, d, d)
        But (d, d) for "tied", (K, d) for "diag" and (K,) for "spherical".
    covariance_type_ : str
        The structure that was chosen.
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_ : float, list
        The mean log-likelihood after the last iteration, and after each.
    """

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: Any = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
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
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def bic(self, X: Any) -> float:
        log_density = self.score_samples(X)
        return criteria.bic(log_density.sum(), self._n_parameters(), len(log_density))

    def aic(self, X: Any) -> float:
        return criteria.aic(self.score_samples(X).sum(), self._n_parameters())

    def _n_parameters(self) -> int:
        return self.mixture_.n_parameters

    def _options(self, rows: Rows) -> dict[str, Any]:
        return {}

    def _keep(self, fit: Fit, rows: Rows) -> None:
        self._keep_components(fit.mixture, fit.mixture.weights)
        self.lower_bounds_ = [total / fit.n_rows for total in fit.trace[1:]]
        if not isinstance(self.n_components, str | list) and self.means_init is None:
            warn_of_strays(fit.mixture, rows)

    def _for_e_step(self) -> Mixture:
        mixture = self.mixture_  # scikit-learn takes weights as they are, whatever their sum
        return mixture.with_log_weights(mixture.log_weights + np.log(np.sum(self.weights_)))

    def _start(self, fitter: Fitter, rows: Rows) -> Mixture:
        """The given parameters, completed from the rows."""
        weights, means, precisions = self.weights_init, self.means_init, self.precisions_init
        if weights is None and means is None and precisions is None:
            return fitter.start(rows)[0].by_mean()
        if not isinstance(self.covariance_type, str) or self.covariance_type not in STRUCTURES:
            raise OptionError("initial parameters need one covariance_type, such as full")
        structure = STRUCTURES[self.covariance_type]
        if means is None:
            start = fitter.start(rows)[0].by_mean()
        else:
            start = _around(np.asarray(means, float), rows, fitter.columns.variances, structure)
        if self.n_components not in ("auto", start.n_components):
            raise OptionError(f"means_init has {start.n_components} rows, unlike n_components")
        covariances = start.covariances
        if precisions is not None:
            inverse = Mixture(start.weights, start.means, precisions, structure.name).precisions
            covariances = structure.from_blocks(inverse, start.n_components)
        weights = start.weights if weights is None else weights
        return Mixture(weights, start.means, covariances, structure.name)


def _around(means: Floats, rows: Rows, variances: Floats, structure: Structure) -> Mixture:
    """A mixture at `means`, with the weights and pooled variances of the rows nearest to each."""
    if means.shape[1:] != rows.values.shape[1:]:
        raise OptionError(f"means_init must have {rows.values.shape[1]} columns")
    k, narrow = len(means), 1e-6 * variances
    nearest = rows.statistics(Mixture(np.full(k, 1 / k), means, np.tile(narrow, (k, 1)), "diag"))
    spread = nearest.squares.sum(axis=0, keepdims=True) / nearest.counts.sum() + narrow
    blocks = structure.pool(spread) if structure.diagonal else covariance.matrices(spread)
    covariances = structure.from_blocks(blocks.repeat(k, axis=0), k)
    counts = nearest.counts + 1e-3 * nearest.counts.mean()
    return Mixture(counts / counts.sum(), means, covariances, structure.name)
