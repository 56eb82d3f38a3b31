"""Random awkward tables and options give a mixture that can be stored, or a clear error."""

import numpy as np
import pytest

import gmm
from gmm.model.structures import STRUCTURES

COLUMNS = [
    lambda rng, n: rng.normal(size=n) + 6 * rng.integers(3, size=n),
    lambda rng, n: rng.lognormal(0, 3, n),
    lambda rng, n: rng.poisson(0.3, n),
    lambda rng, n: rng.random(n) < 0.05,
    lambda rng, n: rng.normal(size=n).clip(0, 1),
    lambda rng, n: np.full(n, 7.5),
    lambda rng, n: 1.7e18 + 1e9 * rng.normal(size=n),
    lambda rng, n: 1e-40 * rng.normal(size=n),
]
OPTIONS = {
    "n_components": [1, 2, 3, [2, 4]],
    "covariance_type": [*STRUCTURES, "auto", "auto", ["VEV", "EVI"], ["tied", "EVE"]],
    "method": ["variational"],
    "criterion": ["heldout", "aic", "icl", "silhouette", "js"],
    "init": ["kmeans", "random", "agglomerative"],
    "regularization": [1e-6, 0.5],
    "prior": [{"weight_concentration": 2}, {"weight_prior": "dirichlet_distribution"}],
}


def check(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 7, 30, 100])
    columns = [COLUMNS[i](rng, n) for i in rng.integers(len(COLUMNS), size=rng.integers(0, 5))]
    rows = np.column_stack([*columns, *columns[: rng.integers(2)], rng.integers(3, size=n)])
    rows = np.where(rng.random(rows.shape) < rng.choice([0, 0, 0.2]), np.nan, rows)
    names = gmm.Schema.unnamed(rows.shape[1]).features
    schema = gmm.Schema(names, {names[-1]: "abc"} if rng.integers(2) else {})
    options = {k: v[rng.integers(len(v))] for k, v in OPTIONS.items() if rng.random() < 0.4}
    weights = rng.choice([0.01, 1, 1000], n) if rng.random() < 0.2 else None
    try:
        fit = gmm.fit(rows, weights, schema=schema, max_iter=50, **options)
    except gmm.DataError as error:
        if any(cause in str(error) for cause in ("distinct rows;", "no values", "is missing")):
            return
        raise
    stored = gmm.Mixture(**fit.mixture.to_dict())
    assert np.isfinite([fit.bic, *stored.score(rows).log_density]).all()


@pytest.mark.filterwarnings("ignore:component . holds only")
@pytest.mark.parametrize("seed", range(40, 70))
def test_any_table_is_fitted_or_refused(seed):
    check(seed)
