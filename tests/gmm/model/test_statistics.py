import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmm.model.statistics import Statistics
from tests.support.mixtures import (
    STRUCTURES,
    naive_conditional,
    naive_scores,
    random_mixture,
    with_gaps,
)

pytestmark = pytest.mark.parametrize("structure", STRUCTURES)


def assert_same(first, second):
    for name in ("log_likelihood", "counts", "sums", "squares"):
        assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("k", "d", "apart"), [(2, 3, 1), (9, 10, 5)])
def test_statistics_include_the_conditional_covariances(structure, k, d, apart):
    mixture = random_mixture(0, k, d, structure, apart)
    rows, weights = with_gaps(mixture.sample(40, 0)[0], 0.25), np.linspace(0, 3, 40)
    log_density, shares = naive_scores(mixture, rows)
    shares *= weights[:, None]
    sums, squares = np.zeros((k, d)), np.zeros((k, d, d))
    for (i, c), share in np.ndenumerate(shares):
        mean, matrix = naive_conditional(mixture, rows[i], c)
        sums[c] += share * (offset := mean - mixture.means[c])
        squares[c] += share * (matrix + np.outer(offset, offset))
    if mixture.structure.diagonal:
        squares = squares.diagonal(axis1=1, axis2=2)
    expected = Statistics(weights @ log_density, mixture.means, shares.sum(0), sums, squares, {})
    assert_same(mixture.statistics(rows, weights), expected)


@pytest.mark.parametrize("seed", range(8))
def test_two_halves_add_to_the_whole(structure, seed):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(seed, rng.integers(1, 12), rng.integers(1, 20), structure)
    rows, cut = with_gaps(mixture.sample(900, 0)[0], 0.1 * (seed % 2)), rng.integers(900)
    first, second = mixture.statistics(rows[:cut]), mixture.statistics(rows[cut:])
    assert_same(first + second, mixture.statistics(rows))
    assert_same(first + second.about(mixture.means + 1), first + second)
