"""Published values, and agreement with scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

import gmm
from tests.support.data import air_quality, faithful
from tests.support.mixtures import NINE, STRUCTURES, random_mixture

SIGMA = 3.456966485800899
START = {"weights": [1 / 3] * 3, "means": [9, 10, 11], "covariances": [SIGMA**2] * 3}
TEXTBOOK = {"regularization": 0, "accelerate": False, "tol": 0}


def parameters(fit):
    mixture = fit.mixture
    return mixture.means.ravel(), np.sqrt(mixture.covariances.ravel()), mixture.weights


def test_nine_points_with_one_component():
    fit = gmm.fit(NINE, n_components=1, regularization=0)
    assert_allclose(parameters(fit), [[14.222222222222221], [SIGMA], [1]], rtol=1e-13)
    assert fit.log_likelihood == pytest.approx(-23.933969995560677, rel=1e-13)


def test_nine_points_after_one_step():
    shares = gmm.Mixture(**START).score([11]).responsibilities
    assert_allclose(shares, [[0.3015765, 0.34190751, 0.35651599]], atol=1e-8)
    fit = gmm.fit(NINE, init=START, max_iter=1, **TEXTBOOK)
    assert_allclose(fit.trace, [-30.29878671556341, -23.92936581332484], rtol=1e-13)
    expected = [
        [13.040386450592509, 14.010103151308401, 14.978131482907527],
        [3.343455828873287, 3.434170114597121, 3.3376721407093304],
        [0.22955242092500402, 0.32136993022516197, 0.449077648849834],
    ]
    assert_allclose(parameters(fit), expected, rtol=1e-12)


def test_nine_points_after_five_steps():
    fit = gmm.fit(NINE, init=START, max_iter=5, **TEXTBOOK)
    expected = [
        [12.865548096200117, 13.97635602994447, 15.095563295109924],
        [3.2786545207900875, 3.4609698651934635, 3.2857341930157875],
        [0.2306689387650227, 0.3207143526469538, 0.44861670858802355],
    ]
    assert_allclose(parameters(fit), expected, rtol=1e-12)
    assert (fit.n_iter, fit.converged) == (5, False)


@pytest.mark.parametrize("seed", range(20))
def test_the_search_finds_the_nine_points_three_clusters(seed):
    fit = gmm.fit(NINE, n_components=3, regularization=0, seed=seed)
    expected = [[10, 14.3333, 18.3333], [0.8165, 0.4714, 0.4714], [1 / 3] * 3]
    assert_allclose(parameters(fit), expected, atol=1e-4)


def test_old_faithful():
    fit = gmm.fit(faithful(), n_components=2, regularization=0)
    assert_allclose([fit.log_likelihood, fit.bic], [-1130.263960, 2322.191743], atol=1e-6, rtol=0)
    assert fit.aic == pytest.approx(2282.53, abs=0.01)
    assert_allclose(fit.mixture.weights, [0.355873, 0.644127], atol=1e-6)
    assert_allclose(fit.mixture.means, [[2.036388, 54.478516], [4.289662, 79.968115]], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_old_faithful_is_best_described_by_three_tied_components(seed):
    fit = gmm.fit(faithful(), covariance_type="auto", regularization=0, seed=seed)
    assert (fit.mixture.n_components, fit.mixture.covariance_type) == (3, "tied")
    assert fit.log_likelihood == pytest.approx(-1126.315928, abs=1e-5)


def test_air_quality_with_its_gaps():
    mixture = gmm.fit(air_quality(), n_components=1, regularization=0).mixture
    assert_allclose(mixture.means[0], [41.871173, 184.846806, 9.957516, 77.882353], rtol=1e-6)
    assert_allclose(
        mixture.variances[0], [1044.018643, 8090.701661, 12.330417, 89.005767], rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(("k", "d"), [(2, 1), (3, 2), (5, 9), (3, 33)])
def test_em_agrees_with_scikit_learn(structure, k, d):
    rows = random_mixture(1, k, d, apart=3 / d**0.5).sample(1500, 0)[0]
    start = random_mixture(1, k, d, structure, apart=3 / d**0.5)
    fit = gmm.fit(rows, init=start, max_iter=8, **TEXTBOOK)
    invert = np.linalg.inv if structure in ("full", "tied") else np.reciprocal
    oracle = GaussianMixture(
        k,
        covariance_type=structure,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=invert(start.covariances),
        reg_covar=0,
        tol=0,
        max_iter=8,
    ).fit(rows)
    for name in ("weights", "means", "covariances"):
        assert_allclose(getattr(fit.mixture, name), getattr(oracle, f"{name}_"), atol=1e-9, rtol=0)
    assert_allclose([fit.bic, fit.aic], [oracle.bic(rows), oracle.aic(rows)], rtol=1e-11)
