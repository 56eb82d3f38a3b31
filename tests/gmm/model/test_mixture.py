import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import (
    STRUCTURES,
    full_covariances,
    naive_conditional,
    naive_scores,
    random_mixture,
    with_gaps,
)

pytestmark = pytest.mark.parametrize("structure", STRUCTURES)


@pytest.mark.parametrize(
    ("k", "d", "missing"), [(1, 1, 0), (3, 2, 0.3), (9, 7, 0.5), (2, 35, 0.05)]
)
def test_scores_agree_with_scipy(structure, k, d, missing):
    mixture = random_mixture(d, k, d, structure)
    rows = with_gaps(3 * mixture.sample(40, 0)[0], missing)
    for ours, reference in zip(mixture.score(rows), naive_scores(mixture, rows), strict=True):
        assert_allclose(ours, reference, rtol=1e-11, atol=1e-11)


def test_a_rows_score_depends_on_nothing_else(structure):
    mixture = random_mixture(0, 5, 20, structure)
    rows = with_gaps(mixture.sample(70_000, 0)[0], 0.001)
    together = mixture.score(rows)
    for i in (0, 255, 256, 69_999, np.isnan(rows).any(axis=1).argmax()):
        assert mixture.score(rows[i]).log_density == together.log_density[i]
    assert_array_equal(mixture.score(np.asfortranarray(rows)[::-3])[1], together[1][::-3])
    assert_allclose(together.responsibilities.sum(axis=1), 1, rtol=1e-14)


def test_extreme_rows_score_finite_and_low(structure):
    rows = [[1e308, -1e308], [1e200, np.nan], [4e9, 0]]
    log_density, shares = random_mixture(0, 3, 2, structure).score(rows)
    assert (log_density < -1e17).all()
    assert np.isfinite(log_density).all()
    assert_allclose(shares.sum(axis=1), 1)


def test_imputation_gives_conditional_moments(structure):
    mixture = random_mixture(0, 3, 4, structure)
    rows = with_gaps(mixture.sample(30, 0)[0], 0.4)
    for row, shares, filled, deviation in zip(
        rows, naive_scores(mixture, rows)[1], *mixture.impute(rows), strict=True
    ):
        means, matrices = map(
            np.array, zip(*(naive_conditional(mixture, row, k) for k in range(3)), strict=True)
        )
        variance = shares @ (matrices.diagonal(axis1=1, axis2=2) + (means - shares @ means) ** 2)
        assert_allclose([filled, deviation**2], [shares @ means, variance], atol=1e-10)


def test_samples_have_the_mixtures_moments(structure):
    mixture = random_mixture(0, 2, 3, structure)
    rows, components = mixture.sample(40_000, seed=1)
    assert_array_equal(rows, mixture.sample(40_000, seed=1)[0])
    assert_allclose(np.bincount(components) / len(rows), mixture.weights, atol=0.01)
    assert_allclose(rows[components == 1].mean(axis=0), mixture.means[1], atol=0.05)
    assert_allclose(np.cov(rows[components == 1].T), full_covariances(mixture)[1], atol=0.1)


def test_a_mixture_is_an_immutable_value(structure):
    mixture = random_mixture(0, 2, 2, structure)
    with pytest.raises(AttributeError, match="immutable"):
        mixture.weights = [1, 0]
    with pytest.raises(ValueError, match="read-only"):
        mixture.covariances[0] = 1
    for copy in (pickle.loads(pickle.dumps(mixture)), gmm.Mixture(**mixture.to_dict())):
        assert_array_equal(copy.score(two_blobs())[0], mixture.score(two_blobs())[0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dataframes_are_matched_by_name(structure, frame):
    width, height = (two_blobs() * [1, 5]).T
    mixture = gmm.fit(frame({"width": width, "height": height}), covariance_type=structure).mixture
    shuffled = frame({"note": ["a"] * 400, "Height ": height, "width": width})
    assert_array_equal(mixture.score(shuffled)[0], mixture.score(two_blobs() * [1, 5])[0])
    with pytest.raises(gmm.DataError, match=r"'height' is absent; .*'heigth'"):
        mixture.score(frame({"width": width, "heigth": height}))


def test_invalid_parameters_are_named(structure):
    good = random_mixture(0, 3, 2, structure).to_dict()
    for name, value, message in [
        ("weights", [0.5, 0.2, 0.1], "sum to 1"),
        ("means", [[0, 0]] * 2, "means must be numbers in the shape"),
        ("means", [[0, np.nan]] * 3, "finite"),
        ("covariances", np.negative(good["covariances"]), "positive definite"),
        ("covariances", [1] * 7, "covariances must be numbers in the shape"),
    ]:
        with pytest.raises(gmm.OptionError, match=message):
            gmm.Mixture(**good | {name: value})
