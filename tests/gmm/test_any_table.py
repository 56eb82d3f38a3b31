"""Random awkward tables and options give finite results or a clear error."""

import numpy as np
import pytest

import gmm

COLUMNS = [
    lambda rng, n: rng.normal(size=n) + 6 * rng.integers(3, size=n),
    lambda rng, n: rng.lognormal(0, 3, n),
    lambda rng, n: rng.standard_cauchy(n),
    lambda rng, n: rng.poisson(0.3, n),
    lambda rng, n: rng.random(n) < 0.02,
    lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    lambda rng, n: np.full(n, 7.5),
    lambda rng, n: np.arange(n),
    lambda rng, n: 1.7e18 + 1e9 * rng.normal(size=n),
    lambda rng, n: 1e-40 * rng.normal(size=n),
    lambda rng, n: np.where(rng.random(n) < 0.01, 1e300, rng.normal(size=n)),
]
OPTIONS = {
    "n_components": [1, 3, [2, 4]],
    "covariance_type": ["tied", "diag", "spherical", "auto"],
    "criterion": ["heldout", "bic", "icl", "silhouette", "js"],
    "init": ["kmeans", "k-means++", "random", "random_from_data"],
    "regularization": [0, 1e-6, 0.5],
    "prior": [{"weight_concentration": 2}],
    "contamination": [0.02, 0.2, 0.45],
    "transform": ["none", "log"],
}


def check(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 7, 30, 200])
    columns = [COLUMNS[i](rng, n) for i in rng.integers(len(COLUMNS), size=rng.integers(1, 5))]
    rows = np.column_stack([*columns, *columns[: rng.integers(2)], rng.integers(3, size=n)])
    rows = np.where(rng.random(rows.shape) < rng.choice([0, 0, 0.3]), np.nan, rows)
    names = gmm.Schema.unnamed(rows.shape[1]).features
    schema = gmm.Schema(names, {names[-1]: "abc"} if rng.integers(2) else {})
    options = {k: v[rng.integers(len(v))] for k, v in OPTIONS.items() if rng.random() < 0.25}
    weights = rng.choice([0, 0.01, 1, 1000], n) if rng.random() < 0.25 else None
    groups = rng.integers(1 + n // 4, size=n) if rng.random() < 0.25 else None
    try:
        detector = gmm.Detector.fit(rows, weights, schema=schema, groups=groups, **options)
    except gmm.GMMError:
        return False
    detector = gmm.Detector.from_dict(detector.to_dict())
    rows = rows[~np.isnan(rows).all(axis=1)]
    scores = detector.score(rows)
    assert all(np.isfinite(each).all() for each in (*scores, detector.impute(rows)[0]))
    assert ((scores.p_value > 0) & (scores.p_value <= 1)).all()
    assert all(sum(r["share"] for r in row) == pytest.approx(1) for row in detector.explain(rows))
    assert np.isfinite(detector.describe().threshold or 0)
    assert 0 <= detector.drift(rows).p_value <= 1
    assert np.isfinite(detector.update(rows).score(rows).log_density).all()
    return True


@pytest.mark.parametrize("start", [0, 20, 100])
def test_any_table_is_fitted_or_refused(start):
    assert sum(map(check, range(start, start + 20))) >= 10
