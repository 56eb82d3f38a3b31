"""`gmm.fit`."""

import functools
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Never

import numpy as np

from gmm import threads
from gmm.arrays import Integers
from gmm.data.inputs import as_partitioned
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.fitting.em import Progress
from gmm.fitting.fitter import Fitter
from gmm.fitting.result import Fit
from gmm.model.mixture import Mixture
from gmm.options import FitOptions

# A component has gone to outliers if it has
_STRAY_ROWS = 5  # no more rows than this,
_STRAY_SHARE = 0.1  # at most this share of the average weight,
_STRAY_DISTANCE = 4  # and lies this many deviations beyond the typical row of every other.


def fit(
    X: Any,
    sample_weight: Any = None,
    *,
    n_components: int | Sequence[int] | str = "auto",
    covariance_type: str | Sequence[str] | None = None,
    method: str = "em",
    criterion: str = "bic",
    init: str | Mixture | Mapping[str, Any] = "auto",
    fixed: Collection[str] = (),
    regularization: float | str = "auto",
    prior: Mapping[str, Any] | None = None,
    n_init: int = 1,
    max_iter: int = 1000,
    tol: float | str = "auto",
    seed: int = 0,
    accelerate: bool = True,
    schema: Schema | None = None,
    progress: Progress | None = None,
    **unknown: Never,
) -> Fit:
    """Fit a Gaussian mixture to the rows of X.

    Parameters
    ----------
    X : (n, columns) array, DataFrame, dict of columns, or Dask collection
        NaN is a missing cell. Text and categorical columns are categories.
    sample_weight : (n,), optional
        Frequencies: a weight of 3 is three such rows.
    n_components : "auto", a number K, or a list of candidates
    covariance_type : a structure, a list of candidates, or "auto" for all 14
        "full", "tied", "diag", "spherical", or one of mclust's codes from "EII" to "VVV". The
        default is "full"; but if K is "auto" and rows are few, it compares those free of units.
    method : "em" or "variational"
        A variational fit takes `n_components` as an upper bound, and drops empty components.
    criterion : "bic", "aic", "icl", "heldout", "silhouette" or "js"
        How candidates are compared.
    init : "auto", a kind of start, or a mixture
        "auto" searches. The kinds are "kmeans", "k-means++", "random", "random_from_data" and
        "agglomerative". EM starts exactly at a `Mixture`, or at a dict of `weights` (K,), `means`
        (K, d) and `covariances`.
    fixed : any of "weights", "means" and "covariances"
        The parameters of the mixture in `init` that EM must leave alone.
    regularization : "auto" or a number
        The share of each column's variance that is added to it. 0 is exact maximum likelihood.
    prior : dict, optional
        Any of `weight_concentration`, `weight_prior`, `mean` (d,), `mean_precision`,
        `degrees_of_freedom` and `scale` (d, d) or (d,). See `gmm.options.Prior`.
    n_init : int
        Independent searches, of which the best is kept.
    max_iter : int
        The most iterations of the final run.
    tol : "auto" or a number
        Stop when less than this is left to gain, in nats a row. 0 runs `max_iter` iterations.
    seed : int
        The seed of every random choice.
    accelerate : bool
        False takes textbook EM steps.
    schema : Schema, optional
        Names an array's columns, and the levels of the categorical ones.
    progress : callable, optional
        Is told the stage, the iteration and the log-likelihood, and may raise to stop the fit.
    """
    given = locals()
    named = {name: given[name] for name in FitOptions.model_fields if given[name] is not None}
    options = FitOptions.parse(named | unknown)
    data = as_partitioned(X, schema, sample_weight)
    with threads.serial_blas():
        result = Fitter.of(data, options, progress).fit(data)
    if isinstance(options.n_components, int) and isinstance(init, str) and method == "em":
        warn_of_strays(result.mixture, data)
    return result


def warn_of_strays(mixture: Mixture, data: Partitioned) -> None:
    """Name the outliers to which any of the components that were asked for has gone."""
    limit = min((_STRAY_ROWS + 0.5) / data.size[0], _STRAY_SHARE / mixture.n_components)
    for k in np.flatnonzero(mixture.weights <= limit).tolist():
        nearest = np.delete(mixture.distances[:, k], k).min() ** 0.5
        if nearest < mixture.means.shape[1] ** 0.5 + _STRAY_DISTANCE:
            continue
        rows = np.concatenate(list(data.map(functools.partial(_members, mixture, k))))
        if 0 < len(rows) <= _STRAY_ROWS:
            warnings.warn(
                f"component {k} holds only row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))} "
                "(counting from 0), far from the others; leave outliers out, or raise n_components",
                stacklevel=3,
            )


def _members(mixture: Mixture, k: int, rows: Rows) -> Integers:
    owned = mixture.score(rows.values).responsibilities[:, k] > 0.5
    return rows.first_row + np.flatnonzero(owned & (rows.frequencies > 0))
