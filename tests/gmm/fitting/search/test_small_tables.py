"""Tables on which a quick search goes wrong. The real ones are those that scikit-learn ships."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import gmm
from tests.support.data import faithful, two_blobs

SEEDS = pytest.mark.parametrize("seed", range(3))


def agreement(fit, rows, labels):
    return adjusted_rand_score(labels, fit.mixture.score(rows).responsibilities.argmax(axis=1))


@pytest.mark.parametrize(("n", "d", "k"), [(150, 20, 3), (60, 50, 2), (200, 30, 5), (2400, 80, 3)])
def test_distant_clusters_in_many_columns(n, d, k):
    rng, labels = np.random.default_rng(0), np.arange(n) % k
    rows = rng.normal(size=(n, d)) + rng.normal(0, 10 / d**0.5, (k, d))[labels]
    fit = gmm.fit(rows * rng.lognormal(0, 3, d))
    assert fit.mixture.covariances.shape == (k, d, d)


@pytest.mark.parametrize(("side", "d", "each"), [(3, 2, 15), (3, 3, 12), (20, 1, 20), (6, 2, 100)])
def test_a_lattice_is_found_beyond_a_dip_in_the_criterion(side, d, each):
    centres = 6 * np.indices([side] * d).reshape(d, -1).T
    rows = np.random.default_rng(0).normal(centres.repeat(each, axis=0))
    assert gmm.fit(rows).mixture.n_components == side**d


def test_the_default_compares_structures_only_if_rows_are_few_and_nothing_is_given():
    assert gmm.fit(faithful()).mixture.covariance_type == "EEE"
    for fit in (gmm.fit(faithful(), n_components=[2, 3]), gmm.fit(two_blobs(2000))):
        assert {row.covariance_type for row in fit.candidates} == {"full"}


def test_the_default_does_not_depend_on_units():
    rows = datasets.load_iris().data
    plain, scaled = gmm.fit(rows), gmm.fit(rows * [1e-6, 1, 1e9, 1e-3] + 5)
    assert scaled.bic == pytest.approx(plain.bic, abs=1e-3)


@pytest.mark.parametrize("structure", [None, "full"])
def test_the_choice_is_not_clearly_worse_than_a_fixed_size(structure):
    rows = datasets.load_breast_cancer().data
    fixed = min(gmm.fit(rows, n_components=k).bic for k in (2, 3, 4))
    assert gmm.fit(rows, covariance_type=structure).bic < fixed + 10


@SEEDS
def test_wine_with_a_tied_covariance(seed):
    fit = gmm.fit(datasets.load_wine().data, n_components=3, covariance_type="tied", seed=seed)
    assert fit.log_likelihood > -3171.23


@pytest.mark.parametrize(("load", "mclust"), [("load_iris", 561.7285), ("load_wine", 6849.3874)])
def test_auto_reaches_mclusts_best_bic(load, mclust):
    assert gmm.fit(getattr(datasets, load)().data, covariance_type="auto").bic < mclust + 2


@SEEDS
@pytest.mark.parametrize(("low", "high", "d"), [(0, None, 1), (None, 6.5, 1), (0, 7, 1), (0, 7, 3)])
def test_a_pile_at_a_bound_takes_none_of_the_components_asked_for(low, high, d, seed):
    rows = (two_blobs(500, d, apart=5, seed=seed) + 1).clip(low, high)
    assert agreement(gmm.fit(rows, n_components=2), rows, np.repeat([0, 1], 500)) > 0.93


def test_a_pile_that_lies_apart_is_a_cluster():
    rows = np.append(np.zeros(200), two_blobs(200, 1) + 8)
    assert agreement(gmm.fit(rows, n_components=3), rows, np.repeat([0, 1, 2], 200)) == 1


@SEEDS
@pytest.mark.parametrize("structure", [None, "auto"])
def test_a_column_that_is_the_sum_of_others_adds_no_components(structure, seed):
    rows = two_blobs(500, seed=seed) @ [[1, 0, 1], [0, 1, 1]]
    assert gmm.fit(rows, covariance_type=structure).mixture.n_components == 2
