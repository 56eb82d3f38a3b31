import numpy as np
import pytest

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import STRUCTURES, random_mixture, with_gaps


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(("k", "d", "missing"), [(12, 2, 0), (9, 5, 0.1), (6, 14, 0)])
def test_the_search_reaches_the_optimum_next_to_the_truth(structure, k, d, missing):
    truth = random_mixture(k, k, d, structure, apart=9 / d**0.5)
    rows = with_gaps(truth.sample(3000, 0)[0], missing)
    found = gmm.fit(rows, n_components=k, covariance_type=structure)
    assert found.log_likelihood > gmm.fit(rows, init=truth).log_likelihood - 0.005 * len(rows)


@pytest.mark.parametrize("seed", range(3))
def test_spare_components_do_not_sit_on_a_handful_of_rows(seed):
    mixture = gmm.fit(two_blobs(d=3, seed=seed), n_components=5).mixture
    assert mixture.weights.min() * 400 > 5


def test_a_small_far_cluster_is_found_among_many_rows():
    rows = two_blobs(50000, 4)
    rows[:150] -= 20
    assert gmm.fit(rows, n_components=3).mixture.weights[0] == pytest.approx(0.0015)


def test_a_core_inside_a_halo():
    rows = two_blobs(1000, 5, apart=0) * np.repeat([1, 4], 1000)[:, None]
    variances = gmm.fit(rows).mixture.variances.mean(axis=1)
    assert sorted(variances) == pytest.approx([1, 16], rel=0.15)


def test_restarts_never_make_the_start_worse():
    rows = random_mixture(0, 8, 2, apart=6).sample(1000, 0)[0]
    one, many = (gmm.fit(rows, n_components=8, init="random", n_init=n) for n in (1, 5))
    assert many.log_likelihood > one.log_likelihood - 1
