import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import random_mixture, with_gaps

KINDS = pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])


@KINDS
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("structure", ["full", "tied", "diag", "spherical", "VEE", "EVE", "EEV"])
def test_the_bound_never_falls(structure, accelerate, kind):
    rows = with_gaps(random_mixture(0, 3, 3).sample(300, 0)[0], 0.1)
    start = gmm.fit(rows, n_components=5, covariance_type=structure, init="kmeans", max_iter=1)
    options = {"accelerate": accelerate, "tol": 0, "max_iter": 20, "prior": {"weight_prior": kind}}
    fit = gmm.fit(rows, method="variational", init=start.mixture, **options)
    assert np.diff(fit.trace).min() > -1e-8


def test_the_bound_of_one_component_is_the_evidence():
    rows, scale = two_blobs(10), np.array([[2, 0.5], [0.5, 1]])
    prior = {"mean": [0, 0], "mean_precision": 3, "degrees_of_freedom": 4, "scale": scale}
    prior["weight_prior"] = "dirichlet_distribution"
    fit = gmm.fit(rows, method="variational", n_components=1, prior=prior)
    mean = rows.mean(axis=0)
    after = scale + 20 * np.cov(rows.T, ddof=0) + 60 / 23 * np.outer(mean, mean)
    evidence = special.multigammaln(12, 2) - special.multigammaln(2, 2) - 20 * np.log(np.pi)
    evidence += 2 * np.log(np.linalg.det(scale)) - 12 * np.log(np.linalg.det(after))
    assert fit.trace[-1] == pytest.approx(evidence + np.log(3 / 23))
    density = stats.multivariate_normal(mean * 20 / 23, after / 24)
    assert fit.log_likelihood == pytest.approx(density.logpdf(rows).sum())


@KINDS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 10},
        {"n_components": 6, "covariance_type": ["VEI", "full"]},
    ],
)
def test_empty_components_are_dropped(options, kind):
    truth = random_mixture(0, 3, 2, apart=8).by_mean()
    rows = truth.sample(600, 0)[0]
    fit = gmm.fit(rows, method="variational", prior={"weight_prior": kind}, **options)
    assert fit.converged
    assert_allclose(fit.mixture.means, truth.means, atol=0.3)
    assert fit.mixture.weights.sum() == pytest.approx(1)
    proper = gmm.Mixture(**fit.mixture.to_dict())
    assert fit.log_likelihood == pytest.approx(proper.score(rows)[0].sum())
    assert_allclose(fit.mixture.score(rows)[0], proper.score(rows)[0])


def test_a_named_start_begins_with_all_components_and_empties_the_spare_ones():
    fit = gmm.fit(two_blobs(), method="variational", n_components=8, init="kmeans")
    assert (fit.posterior.centre.n_components, fit.mixture.n_components) == (8, 2)


def test_the_bound_on_components_holds_and_may_exceed_the_rows():
    rows = random_mixture(0, 5, 2, apart=20).sample(500, 0)[0]
    assert gmm.fit(rows, method="variational", n_components=3).mixture.n_components == 3
    assert gmm.fit([1, 2, 4], method="variational", n_components=9).mixture.n_components <= 3


def test_categories_and_weights_that_sum_to_one():
    table = {"size": two_blobs()[:, 0], "kind": ["a"] * 200 + ["b"] * 200}
    schema = gmm.Schema(("size", "kind"), {"kind": "ab"})
    plain, scaled = (
        gmm.fit(table, weights, schema=schema, method="variational").mixture
        for weights in (None, np.full(400, 1 / 400))
    )
    assert_allclose(scaled.covariances, plain.covariances, rtol=1e-4)
    assert_allclose(plain.categories[1][:, :2], np.eye(2), atol=0.01)
