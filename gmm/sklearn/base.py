"""What the two mixture estimators share: scikit-learn's interface, over one `Fitter`."""

import warnings
from abc import ABC, abstractmethod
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

from gmm import threads
from gmm.arrays import Array, Floats, Integers
from gmm.data.rows import Partitioned, Rows
from gmm.errors import OptionError
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.fitter import Fitter
from gmm.fitting.result import Fit
from gmm.model import covariance
from gmm.model.mixture import Mixture, Scores
from gmm.model.statistics import Statistics
from gmm.model.structures import STRUCTURES
from gmm.options import FitOptions

_FEW_STEPS = 100  # scikit-learn's `max_iter`; whoever asks for fewer is counting them
_AT_REST = 1e-14  # nats a row; an early stop at this moves no parameter by 1e-7


def validated(estimator: Any, X: Any, reset: bool) -> Array:
    kinds = [np.float64, np.float32]
    rows: Array = validate_data(
        estimator, X, reset=reset, dtype=kinds, ensure_all_finite="allow-nan"
    )
    return rows


def drawn_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


class BaseMixture(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    DensityMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    ABC,
):
    n_components: Any
    covariance_type: Any
    tol: float | str
    reg_covar: float | str
    max_iter: int
    n_init: int
    init_params: str
    random_state: Any
    warm_start: bool
    verbose: int
    verbose_interval: int

    @abstractmethod
    def _options(self, rows: Rows) -> dict[str, Any]:
        """Options of `gmm.fit`, beside those that both estimators set."""

    @abstractmethod
    def _start(self, fitter: Fitter, rows: Rows) -> Mixture: ...

    @abstractmethod
    def _keep(self, fit: Fit, rows: Rows) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def _for_e_step(self) -> Mixture:
        """Built from the attributes each time, since callers set them to restore a model."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows X (n, d), whose frequencies are `sample_weight` (n,). y is ignored."""
        resuming = self.warm_start and hasattr(self, "converged_")
        rows = Rows.of(validated(self, X, reset=not resuming), None, sample_weight)
        data, options = self._with_reg_covar(rows), self._all_options(rows)
        with threads.serial_blas():
            fitter = Fitter.of(data, options, self._print if self.verbose else None)
            if resuming:
                start = self._for_e_step()
                fit = fitter.converge(start, data, getattr(self, "_origin", start))
            else:
                self._origin = self._start(fitter, rows)
                fit = fitter.converge(self._origin, data)
        self._keep(fit, rows)
        at_rest = options.tol == _AT_REST and abs(fit.trace[-1] - fit.trace[-2]) < 1e-6 * fit.n_rows
        self.converged_, self.n_iter_ = fit.converged or at_rest, fit.n_iter
        self.lower_bound_ = self.lower_bounds_[-1]
        if not self.converged_:
            warnings.warn("EM did not converge; raise max_iter or tol", ConvergenceWarning, 2)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Integers:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Integers:
        """Each row's likeliest component, (n,)."""
        labels: Integers = self.predict_proba(X).argmax(axis=1)
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """The responsibilities, (n, K)."""
        return self._scores(X).responsibilities

    def transform(self, X: Any) -> Floats:
        """The responsibilities, as features."""
        return self.predict_proba(X)

    def score_samples(self, X: Any) -> Floats:
        """Each row's log-density, (n,)."""
        return self._scores(X).log_density

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Rows (n, d) and their components (n,), in order of component."""
        mixture = self.mixture_
        if n_samples < 1:
            raise OptionError(f"n_samples must be at least 1, not {n_samples}")
        rows, components = mixture.sample(n_samples, drawn_seed(self.random_state))
        order = components.argsort(kind="stable")
        return rows[order], components[order]

    @property
    def mixture_(self) -> Mixture:
        """The fitted attributes as a `gmm.Mixture`."""
        check_is_fitted(self, "means_")
        name = getattr(self, "covariance_type_", self.covariance_type)
        roots = getattr(self, "precisions_cholesky_", None)
        if roots is None or np.array_equal(roots, getattr(self, "_fitted_roots", ())):
            covariances = self.covariances_
        elif name in STRUCTURES and "dd" not in STRUCTURES[name].layout:
            covariances = np.asarray(roots, float) ** -2
        else:
            inverse = np.linalg.inv(np.asarray(roots, float))
            covariances = inverse.mT @ inverse
        return Mixture(self.weights_ / np.sum(self.weights_), self.means_, covariances, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def _scores(self, X: Any) -> Scores:
        return self._for_e_step().score(validated(self, X, reset=False))

    def _keep_components(self, mixture: Mixture, weights: Floats) -> None:
        def public(blocks: Floats) -> Floats:
            return mixture.structure.from_blocks(blocks, mixture.n_components).copy()

        blocks = mixture.blocks
        roots = blocks**-0.5 if blocks.ndim == 2 else np.linalg.inv(np.linalg.cholesky(blocks)).mT
        self.weights_, self.means_ = weights.copy(), mixture.means.copy()
        self.covariance_type_ = mixture.covariance_type
        self.covariances_, self.precisions_ = public(blocks), public(mixture.precisions)
        self.precisions_cholesky_ = public(roots if blocks.ndim == 2 else np.triu(roots))
        self._fitted_roots = self.precisions_cholesky_.copy()  # to tell if a caller sets others

    def _all_options(self, rows: Rows) -> FitOptions:
        shared = {
            name: getattr(self, name)
            for name in ("n_components", "covariance_type", "n_init", "max_iter", "tol")
        }
        shared["init"], shared["seed"] = self.init_params, drawn_seed(self.random_state)
        shared["regularization"] = "auto" if self.reg_covar == "auto" else 0
        options = FitOptions.parse(shared | self._options(rows))
        if options.tol == 0 or options.max_iter < _FEW_STEPS:  # steps must add up across calls
            tol = _AT_REST if options.tol == "auto" else options.tol
            return options.model_copy(update={"accelerate": False, "tol": tol})
        return options

    def _with_reg_covar(self, rows: Rows) -> Partitioned:
        """As if every cell carried noise of variance `reg_covar`."""
        if (ridge := self.reg_covar) == "auto":
            return rows
        if isinstance(ridge, str) or not 0 <= ridge < np.inf:
            raise OptionError(f'reg_covar must be "auto" or a number from 0 up, not {ridge!r}')

        def noisy(found: Statistics, mixture: Mixture) -> Statistics:
            noise = np.outer(found.counts, np.full(mixture.n_columns, ridge))
            noise = noise if mixture.structure.diagonal else covariance.matrices(noise)
            return replace(found, squares=found.squares + noise)

        return Adjusted(rows, noisy)

    def _print(self, stage: str, iteration: int, log_likelihood: float | None) -> None:
        if iteration % self.verbose_interval == 0:
            print(f"{stage}: iteration {iteration}, log-likelihood {log_likelihood}")
