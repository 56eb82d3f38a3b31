import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import random_mixture


def test_a_number_adds_that_share_of_each_columns_variance():
    rows = two_blobs() * [1, 1000]
    fit = gmm.fit(rows, n_components=1, regularization=0.1)
    assert_allclose(fit.mixture.covariances[0], np.cov(rows.T, ddof=0) + 0.1 * np.diag(rows.var(0)))
    assert fit.regularization == 0.1


def test_auto_is_negligible_with_enough_rows():
    truth = random_mixture(0, 4, 6, apart=4)
    rows = truth.sample(3000, 0)[0]
    exact = gmm.fit(rows, init=truth, regularization=0)
    assert gmm.fit(rows, init=truth).log_likelihood == pytest.approx(exact.log_likelihood, abs=1e-3)


def test_auto_predicts_new_rows_when_rows_are_scarce():
    truth = random_mixture(0, 1, 40)
    rows, new = truth.sample(45, 0)[0], truth.sample(1000, seed=1)[0]
    fit = gmm.fit(rows, n_components=1)
    assert fit.regularization > 0.05
    assert fit.mixture.score(new)[0].mean() > truth.score(new)[0].mean() - 10


def test_a_prior_gives_the_posterior_mode():
    rows, mean, scale = two_blobs(5), np.array([1.0, -1.0]), np.array([[2.0, 0.5], [0.5, 1.0]])
    prior = {"mean": mean, "mean_precision": 5, "degrees_of_freedom": 7, "scale": scale}
    mixture = gmm.fit(rows, n_components=1, regularization=0, prior=prior).mixture
    offset = rows.mean(axis=0) - mean
    scatter = scale + 10 * np.cov(rows.T, ddof=0) + 50 / 15 * np.outer(offset, offset)
    assert_allclose(mixture.means[0], (10 * rows.mean(axis=0) + 5 * mean) / 15)
    assert_allclose(mixture.covariances[0], scatter / (7 + 10 + 2 + 2))
