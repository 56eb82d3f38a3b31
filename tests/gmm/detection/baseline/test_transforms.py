import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmm import Detector, OptionError
from tests.support.data import faithful, two_blobs


def payments(seed, n=2000, sigma=1.0):
    return np.random.default_rng(seed).lognormal(3.5, sigma, n)


@pytest.mark.parametrize("seed", range(3))
def test_tiny_payments_are_caught_and_large_honest_ones_mostly_are_not(seed):
    detector, new = Detector.fit(payments(seed)), np.sort(payments(99, 20_000))
    assert detector.score(np.linspace(0.01, 0.1, 10)).is_anomaly.all()
    assert detector.score(new).is_anomaly.mean() < 0.016
    assert detector.score(new[-400:]).is_anomaly.mean() < 0.5


@pytest.mark.parametrize("seed", range(4))
def test_clusters_stay_untransformed(seed):
    unequal = np.vstack(
        [
            two_blobs(400, seed=seed, apart=0),
            two_blobs(40, seed=seed, apart=15)[40:],
            two_blobs(20, seed=seed, apart=40)[20:],
        ]
    )
    for rows in (faithful(), two_blobs(seed=seed), unequal):
        assert not Detector.fit(rows).describe().transforms


@pytest.mark.parametrize("sign", [1, -1])
def test_densities_are_in_the_datas_own_units(sign):
    rows = sign * (payments(0) - 20)
    description = (detector := Detector.fit(rows)).describe()
    assert list(description.transforms) == ["x0"]
    grid = np.sinh(np.linspace(-14, 14, 200_001)) - 20 * sign
    assert np.trapezoid(np.exp(detector.score(grid).log_density), grid) == pytest.approx(
        1, abs=1e-3
    )
    assert description.log_likelihood == pytest.approx(detector.score(rows).log_density.sum())


def test_samples_and_imputations_are_in_the_datas_own_units():
    rows = np.column_stack([payments(0), two_blobs(1000, 1, seed=1, apart=0)])
    detector = Detector.fit(rows)
    drawn = detector.sample(200_000, 0)[0][:, 0]
    assert_allclose(
        np.quantile(drawn, [0.1, 0.5, 0.9]), np.quantile(rows[:, 0], [0.1, 0.5, 0.9]), rtol=0.1
    )
    filled, deviations = detector.impute([[np.nan, 0], [7, np.nan]])
    assert_allclose([filled[0, 0], deviations[0, 0]], [drawn.mean(), drawn.std()], rtol=0.05)
    assert (filled[1, 0], deviations[1, 0]) == (7, 0)


def test_zeros_and_a_wild_value_do_not_hide_the_skew():
    rows = np.concatenate([payments(0), np.zeros(1500), [1e12]])
    detector = Detector.fit(rows)
    assert list(detector.describe().transforms) == ["x0"]
    assert detector.score([0, 30, 1e6, -50]).is_anomaly.tolist() == [False, False, True, True]


def test_the_choice_can_be_made_by_column():
    rows = np.column_stack([payments(0, 400), two_blobs()[:, 0]])
    assert not Detector.fit(rows, transform="none").describe().transforms
    assert list(
        Detector.fit(rows, transform={"x0": "none", "x1": "log"}).describe().transforms
    ) == ["x1"]
    with pytest.raises(OptionError, match="'x7', which is not a numeric feature"):
        Detector.fit(rows, transform={"x7": "log"})
