"""scikit-learn's `GaussianMixture` interface to `gmm.fit`. Changing the import is enough."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    DensityMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gmm.arrays import Array, Floats, Integers
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.errors import OptionError
from gmm.fitting import fitter as fitting
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.selection import criteria
from gmm.model import covariance, structures
from gmm.model.mixture import Mixture, Scores
from gmm.model.statistics import Statistics


class GaussianMixture(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    DensityMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """The parameters are scikit-learn's, but those that default to "auto" need no tuning here.

    `n_components` and `covariance_type` may be "auto" too. A number for `reg_covar` is added to
    every variance, in the data's units, as in scikit-learn, and `tol=0` takes exactly `max_iter`
    textbook steps. NaN is a missing cell.
    """

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "full",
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        resuming = self.warm_start and hasattr(self, "converged_")
        rows = Rows.of(self._validated(X, reset=not resuming), None, sample_weight)
        if resuming:
            fit = self._run(rows, self._mixture())
        else:
            fit = self._run(rows, self._start(rows) or self.init_params)
        if not fit.converged:
            warnings.warn("EM did not converge; raise max_iter or tol", ConvergenceWarning, 2)
        mixture = fit.mixture
        blocks = mixture.blocks

        def public(x: Floats) -> Floats:
            return mixture.structure.from_blocks(x, mixture.n_components).copy()

        roots = blocks**-0.5 if blocks.ndim == 2 else np.linalg.inv(np.linalg.cholesky(blocks)).mT
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = mixture.covariances.copy()
        self.covariance_type_ = mixture.covariance_type
        self.precisions_ = public(mixture.precisions).copy()
        self.precisions_cholesky_ = public(roots if blocks.ndim == 2 else np.triu(roots))
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        self.lower_bounds_ = [total / fit.n_rows for total in fit.trace[1:]]
        self.lower_bound_ = self.lower_bounds_[-1]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Integers:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Integers:
        labels: Integers = self.predict_proba(X).argmax(axis=1)
        return labels

    def predict_proba(self, X: Any) -> Floats:
        return self._scores(X).responsibilities

    def transform(self, X: Any) -> Floats:
        """The responsibilities, as features."""
        return self.predict_proba(X)

    def score_samples(self, X: Any) -> Floats:
        return self._scores(X).log_density

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def bic(self, X: Any) -> float:
        log_density = self.score_samples(X)
        return criteria.bic(log_density.sum(), self._n_parameters(), len(log_density))

    def aic(self, X: Any) -> float:
        return criteria.aic(self.score_samples(X).sum(), self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Rows and their components, in order of component."""
        mixture = self._mixture()
        if n_samples < 1:
            raise OptionError(f"n_samples must be at least 1, not {n_samples}")
        rows, components = mixture.sample(n_samples, self._seed())
        order = components.argsort(kind="stable")
        return rows[order], components[order]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def _n_parameters(self) -> int:
        return self._mixture().n_parameters

    def _mixture(self) -> Mixture:
        """Built from the attributes each time, since callers set them to restore a model."""
        check_is_fitted(self, "means_")
        name = getattr(self, "covariance_type_", self.covariance_type)
        return Mixture(self.weights_, self.means_, self.covariances_, name)

    def _scores(self, X: Any) -> Scores:
        return self._mixture().score(self._validated(X, reset=False))

    def _validated(self, X: Any, reset: bool) -> Array:
        kinds = [np.float64, np.float32]
        rows: Array = validate_data(
            self, X, reset=reset, dtype=kinds, ensure_all_finite="allow-nan"
        )
        return rows

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _run(self, rows: Rows, init: Mixture | str) -> fitting.Fit:
        ridge = self.reg_covar
        if ridge != "auto" and (isinstance(ridge, str) or not 0 <= ridge < np.inf):
            raise OptionError(f'reg_covar must be "auto" or a number from 0 up, not {ridge!r}')
        return fitting.fit(
            rows if ridge == "auto" else Adjusted(rows, self._ridged),
            n_components=self.n_components,
            covariance_type=getattr(init, "covariance_type", self.covariance_type),
            init=init,
            regularization="auto" if ridge == "auto" else 0,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            accelerate=self.tol != 0,
            seed=self._seed(),
            progress=self._print if self.verbose else None,
        )

    def _ridged(self, found: Statistics, mixture: Mixture) -> Statistics:
        """As if every cell carried noise of variance `reg_covar`."""
        noise = np.outer(found.counts, np.full(mixture.n_columns, self.reg_covar))
        noise = noise if mixture.structure.diagonal else covariance.matrices(noise)
        return replace(found, squares=found.squares + noise)

    def _start(self, rows: Rows) -> Mixture | None:
        """The given parameters, completed from the rows."""
        weights, means, precisions = self.weights_init, self.means_init, self.precisions_init
        if weights is None and means is None and precisions is None:
            return None
        if self.covariance_type not in structures.STRUCTURES:
            raise OptionError("initial parameters need a covariance_type such as full")
        structure = structures.structure(self.covariance_type)
        if means is None:
            start = self._run(rows, self.init_params).mixture
        else:
            start = _around(np.asarray(means, float), rows, structure)
        covariances = start.covariances
        if precisions is not None:
            inverse = Mixture(start.weights, start.means, precisions, structure.name).precisions
            covariances = structure.from_blocks(inverse, start.n_components)
        weights = start.weights if weights is None else weights
        return Mixture(weights, start.means, covariances, structure.name)

    def _print(self, stage: str, iteration: int, log_likelihood: float | None) -> None:
        if iteration % self.verbose_interval == 0:
            print(f"{stage}: iteration {iteration}, log-likelihood {log_likelihood}")


def _around(means: Floats, rows: Rows, structure: structures.Structure) -> Mixture:
    """A mixture at `means`, with the shares and the common spread of the rows nearest to each."""
    if means.shape[1:] != rows.values.shape[1:]:
        raise OptionError(f"means_init must have {rows.values.shape[1]} columns")
    k, narrow = len(means), 1e-6 * Columns.of(rows.draw(10_000, 0)).variances
    nearest = rows.statistics(Mixture(np.full(k, 1 / k), means, np.tile(narrow, (k, 1)), "diag"))
    blocks = np.tile(nearest.squares.sum(axis=0) / nearest.counts.sum() + narrow, (k, 1))
    covariances = structure.from_blocks(
        blocks if structure.diagonal else covariance.matrices(blocks), k
    )
    counts = nearest.counts + 1e-3 * nearest.counts.mean()
    return Mixture(counts / counts.sum(), means, covariances, structure.name)
