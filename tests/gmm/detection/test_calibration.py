"""The false-alarm rate is the one that was asked for."""

import numpy as np
import pandas as pd
import pytest

from gmm import Detector
from tests.support.data import two_blobs
from tests.support.mixtures import NINE, random_mixture, with_gaps


def false_alarms(train, test, seeds=20):
    """The mean share of `test(seed)` that `train(seed)` flags."""
    return np.mean(
        [train(seed).score(test(1000 + seed)).is_anomaly.mean() for seed in range(seeds)]
    )


@pytest.mark.parametrize("copies", [1, 5])
def test_few_rows_in_many_dimensions(copies):
    def train(seed):
        return Detector.fit(two_blobs(150, 20, seed=seed).repeat(copies, axis=0))

    assert 0.003 < false_alarms(train, lambda seed: two_blobs(2000, 20, seed=seed)) < 0.02


def test_weighted_rows():
    def train(seed):
        return Detector.fit(
            two_blobs(150, 10, seed=seed), np.random.default_rng(seed).integers(1, 9, 300)
        )

    assert 0.003 < false_alarms(train, lambda seed: two_blobs(2000, 10, seed=seed), 10) < 0.02


def test_customers_with_many_rows_each():
    def train(seed):
        rows = two_blobs(50, 5, seed=seed).repeat(20, axis=0) + 0.02 * two_blobs(
            1000, 5, seed=seed + 50, apart=0
        )
        return Detector.fit(rows, groups=np.arange(2000) // 20)

    assert 0.002 < false_alarms(train, lambda seed: two_blobs(2000, 5, seed=seed), 10) < 0.025


@pytest.mark.parametrize(
    ("d", "trained", "scored"),
    [(2, 0, 0.3), (10, 0, 0.3), (10, 0, 0.7), (10, 0.3, 0.3), (10, 0.3, 0)],
)
def test_rows_with_gaps(d, trained, scored):
    truth, units = random_mixture(0, 3, d, apart=3), np.geomspace(1e-3, 1e3, d)

    def train(seed):
        return Detector.fit(with_gaps(truth.sample(1500, seed)[0] * units, trained, seed))

    def test(seed):
        return with_gaps(truth.sample(5000, seed)[0] * units, scored, seed)

    assert 0.005 < false_alarms(train, test, 3) < 0.016


def test_categories_with_gaps():
    def table(seed, n=2000):
        rng = np.random.default_rng(seed)
        cities = np.char.add("city ", rng.zipf(2, n).clip(max=30).astype(str))
        frame = pd.DataFrame(
            {"city": cities, "plan": rng.choice(list("ab"), n), "x": rng.normal(size=n)}
        )
        return frame.mask((rng.random((n, 3)) < 0.2) & [True, False, True])

    assert 0.004 < false_alarms(lambda seed: Detector.fit(table(seed)), table, 4) < 0.016


@pytest.mark.parametrize("width", [1, 3])
def test_counts_are_flagged_no_more_than_promised(width):
    def counts(seed):
        return np.random.default_rng(seed).poisson(3, (2000, width))

    assert false_alarms(lambda seed: Detector.fit(counts(seed)), counts, 3) < 0.016
    assert Detector.fit(counts(0)).score([[16] * width]).is_anomaly.all()


@pytest.mark.parametrize("aggregated", [False, True])
def test_common_patterns_are_normal_and_an_unheard_of_one_is_not(aggregated):
    patterns = pd.DataFrame([["tea", "cup"], ["beer", "glass"], ["soup", "bowl"]])
    rows, weights = (patterns, [500] * 3) if aggregated else (pd.concat([patterns] * 500), None)
    detector = Detector.fit(rows, weights)
    assert not detector.score(patterns).is_anomaly.any()
    assert detector.score(pd.DataFrame([["tea", "bowl"], ["oil", "cup"]])).is_anomaly.all()


def test_nine_points_flag_1000_but_not_14():
    detector = Detector.fit(NINE)
    assert detector.score([1000, 14]).is_anomaly.tolist() == [True, False]
    assert "extrapolated" in detector.warnings[0]


def test_far_rows_stay_ranked():
    far = np.geomspace(20, 1e130, 50)[:, None] * [1, -1]
    for rows in (far, far * [1, np.nan]):
        p_values = Detector.fit(two_blobs()).score(rows).p_value
        assert (np.diff(p_values) < 0).all()
        assert p_values[-1] > 0


@pytest.mark.parametrize("rate", [1e-9, 0.001, 0.01, 0.3])
def test_the_threshold_is_where_flags_begin(rate):
    detector = Detector.fit(two_blobs(), false_alarm_rate=rate, flag_by="density")
    scores = detector.score(np.geomspace(0.01, 1e4, 3000)[:, None] * [1, -1])
    assert (scores.is_anomaly == (scores.log_density <= detector.threshold)).all()
    assert 0 < scores.is_anomaly.mean() < 1


def test_the_rate_can_change_per_call_and_its_certainty_grows_with_rows():
    small, large = Detector.fit(two_blobs()), Detector.fit(two_blobs(50000))
    assert large.score(two_blobs(20000, seed=1), 0.1).is_anomaly.mean() == pytest.approx(
        0.1, abs=0.006
    )
    (low, high), (near_low, near_high) = (d.describe().false_alarm_interval for d in (small, large))
    assert low < 0.009 < near_low < 0.01 < near_high < 0.011 < high
    assert max(len(curve.log_p) for curve in large.calibration.curves) <= 256


@pytest.mark.parametrize("seed", range(2))
def test_yes_or_no_columns_with_many_equally_good_fits(seed):
    rows = np.random.default_rng(seed).random((25_000, 8)) < 0.2
    assert Detector.fit(rows[:5000], n_components=6).score(rows[5000:]).is_anomaly.mean() < 0.016
