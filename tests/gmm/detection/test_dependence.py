"""Rows that depend on their neighbours count for less; rows that are merely sorted do not."""

import numpy as np
import pandas as pd
import pytest

from gmm import Detector
from tests.support.data import two_blobs
from tests.support.mixtures import random_mixture
from tests.support.series import wandering


@pytest.mark.parametrize(("memory", "d"), [(0.99, 3), (0.9, 1)])
def test_wandering_columns_keep_the_rate_and_the_interval_covers_it(memory, d):
    rates, covered, sizes = [], [], []
    for seed in range(16):
        rows = wandering(33_000, d, memory, seed)
        detector = Detector.fit(rows[:3000])
        low, high = detector.describe().false_alarm_interval
        rates.append(detector.score(rows[3000:]).is_anomaly.mean())
        covered.append(low <= rates[-1] <= high)
        sizes.append(detector.mixture.n_components)
    assert 0.004 < np.mean(rates) < 0.018
    assert np.mean(covered) > 0.75
    assert np.median(sizes) == 1


def test_a_timestamp_orders_shuffled_rows_and_scoring_does_without_it():
    frame = pd.DataFrame(wandering(3000), columns=list("abc"))
    stamped = frame.assign(at=pd.date_range("2024-01-01", periods=3000, freq="min"))
    detector = Detector.fit(stamped.sample(frac=1, random_state=0))
    assert detector.n_units < 300
    assert detector.schema.features == ("a", "b", "c")
    assert detector.score(frame).is_anomaly.mean() < 0.02


def test_a_table_that_was_exported_twice_is_one_series():
    rows = wandering(1500)
    assert Detector.fit(np.vstack([rows, rows])).n_units < 200


@pytest.mark.parametrize("key", ["cluster", "column", "both"])
@pytest.mark.parametrize("k", [2, 7])
def test_sorted_rows_are_no_time_series(key, k):
    truth = random_mixture(k, k, 3, apart=4)
    (rows, labels), new = truth.sample(3000, 0), truth.sample(20_000, 1)[0]
    keys = {"cluster": [labels], "column": [rows[:, 1]], "both": [rows[:, 1], labels]}[key]
    ordered, shuffled = Detector.fit(rows[np.lexsort(keys)]), Detector.fit(rows)
    assert ordered.n_units == 3000
    assert 0.006 < ordered.score(new).is_anomaly.mean() < 0.015
    caught = [
        x.score(new + np.array([2.5, -2.5, 2.5])).is_anomaly.mean() for x in (ordered, shuffled)
    ]
    assert caught[0] > caught[1] - 0.06


def test_a_creeping_sensor_is_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["steady", "sensor"])
    assert Detector.fit(frame).warnings == Detector.fit(two_blobs(1000)).warnings == ()
    frame["sensor"] += np.linspace(0, 6, 2000)
    (warning,) = Detector.fit(frame).warnings
    assert warning.startswith("'sensor': the values move one way")


def test_drift_keeps_its_level_on_single_days_and_finds_a_shift():
    alarms, found = [], []
    for seed in range(4):
        days = wandering(288 * 60, 4, seed=seed).reshape(60, 288, 4)
        detector = Detector.fit(np.vstack(days[:30]))
        alarms += [detector.drift(day).drifted for day in days]
        found += [detector.drift(day + np.array([0, 8, 0, 0])) for day in days[30:35]]
    assert np.mean(alarms) <= 0.02
    assert all(report.drifted for report in found)
    assert {shift.feature for report in found for shift in report.features} == {"x1"}


def test_one_incident_does_not_make_the_rows_dependent():
    rows = np.random.default_rng(0).normal(size=(900, 1))
    rows[-90:] += 4
    assert Detector.fit(rows).n_units > 200


def test_an_update_with_a_stretch_of_the_series_keeps_the_rate():
    rates = []
    for seed in range(4):
        rows = wandering(36_000, 3, 0.95, seed)
        detector = Detector.fit(rows[:3000])
        for batch in np.split(rows[3000:6000], 6):
            detector = detector.update(batch, forgetting=0.1)
        assert detector.n_units < 2000
        rates.append(detector.score(rows[6000:]).is_anomaly.mean())
    assert 0.003 < np.mean(rates) < 0.02


@pytest.mark.parametrize("how", ["weight", "copies", "update", "shuffled update"])
def test_one_heavy_row_changes_neither_the_rate_nor_drift(how):
    rates, new = [], two_blobs(10_000, 3, seed=99)
    for seed in range(4):
        rows, batch = two_blobs(750, 3, seed=seed), two_blobs(100, 3, seed=seed + 10)
        batch = np.vstack([batch, batch[:1].repeat(1500, axis=0)])
        if how == "weight":
            detector = Detector.fit(rows, np.where(np.arange(1500), 1, 1500))
        elif how == "copies":
            detector = Detector.fit(np.vstack([rows, batch]))
        else:
            order = np.random.default_rng(0).permutation(1700) if "shuffled" in how else slice(None)
            detector = Detector.fit(rows).update(batch[order])
        rates.append(detector.score(new).is_anomaly.mean())
        assert not detector.drift(new).drifted
    assert 0.006 < np.mean(rates) < 0.014


@pytest.mark.parametrize("aggregated", [False, True])
def test_a_real_point_mass_stays_normal(aggregated):
    def table(seed):
        rng = np.random.default_rng(seed)
        return rng.normal(9, 1, (3000, 2)) * (rng.random((3000, 1)) < 0.6)

    tables = [
        np.unique(table(s), return_counts=True, axis=0) if aggregated else [table(s)]
        for s in range(4)
    ]
    detector, *_ = detectors = [Detector.fit(*each) for each in tables]
    assert not detector.score([[0, 0]]).is_anomaly.any()
    assert 0.003 < np.mean([x.score(table(9)).is_anomaly for x in detectors]) < 0.016
    assert not detector.drift(table(1)).drifted
