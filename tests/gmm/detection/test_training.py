"""Dirty rows are not learned as normal, and clean ones are not punished for it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gmm import Detector
from tests.support.data import faithful, two_blobs
from tests.support.mixtures import with_gaps


def test_plain_clusters_get_one_component_each():
    assert [Detector.fit(two_blobs(seed=seed)).mixture.n_components for seed in range(8)] == [2] * 8
    description = Detector.fit(faithful()).describe()
    assert description.n_components == 2
    assert description.log_likelihood == pytest.approx(-1130.26, abs=0.01)


@pytest.mark.parametrize(("n", "d"), [(200, 2), (150, 20), (1000, 5)])
def test_a_contamination_bound_costs_clean_data_no_false_alarms(n, d):
    detectors = [Detector.fit(two_blobs(n, d, seed=seed), contamination=0.1) for seed in range(4)]
    assert (
        np.mean([each.score(two_blobs(3000, d, seed=9)).is_anomaly for each in detectors]) <= 0.02
    )


@pytest.mark.parametrize(("d", "missing"), [(2, 0), (8, 0), (8, 0.1)])
@pytest.mark.parametrize("seed", range(2))
def test_strays_and_a_small_group_are_set_aside(seed, d, missing):
    rng = np.random.default_rng(seed)
    centre = np.resize([9, -1], d)
    strays, group = rng.uniform(-30, 38, (40, d)), rng.normal(centre, 0.3, (60, d))
    rows = with_gaps(np.vstack([group, strays, two_blobs(700, d, seed=seed)]), missing)
    detector = Detector.fit(rows, contamination=0.1)
    assert detector.score(rng.normal(centre, 0.3, (100, d))).is_anomaly.all()
    assert detector.score(strays).is_anomaly.mean() > 0.9
    assert detector.score(two_blobs(3000, d, seed=9)).is_anomaly.mean() < 0.02
    assert set(range(60)) <= set(detector.report.set_aside.rows)
    assert detector.report.set_aside.n_rejected < 110
    assert_allclose(detector.mixture.variances, np.ones((2, d)), atol=0.25)


@pytest.mark.parametrize("d", [2, 8])
def test_a_diffuse_cluster_above_the_bound_stays_normal(d):
    def rows(seed):
        return np.vstack(
            [two_blobs(850, d, seed=seed), two_blobs(150, d, seed=seed + 1, apart=0) * 4 - 40]
        )

    flags = Detector.fit(rows(0), contamination=0.1).score(rows(5)).is_anomaly
    assert flags.mean() < 0.025
    assert flags[1700:].mean() < 0.15


def test_a_stray_row_gets_no_component():
    detector = Detector.fit(np.vstack([two_blobs(), [80, -80]]), n_components=3)
    assert detector.score([80, -80]).is_anomaly.all()


@pytest.mark.parametrize("wild", [1e9, -1e308])
@pytest.mark.parametrize("n", [10, 200, 50_000])
def test_a_few_wild_rows_change_nothing(n, wild):
    rows, count = two_blobs(n), 1 if n < 100 else 5
    dirty = Detector.fit(np.vstack([[[wild, 0]] * count, rows]))
    clean = Detector.fit(rows)
    assert_allclose(dirty.mixture.means, clean.mixture.means, atol=0.01)
    by_density = [
        Detector.fit(each, flag_by="density").threshold
        for each in (rows, np.vstack([[[wild, 0]] * count, rows]))
    ]
    assert by_density[1] == pytest.approx(by_density[0], abs=0.2)
    assert dirty.score([[12, -12], [0, 0]]).is_anomaly.tolist() == [True, False]
    assert dirty.report.set_aside.rows == list(range(count))
    assert "wild values" in dirty.warnings[0]


@pytest.mark.parametrize("apart", [1000, 1e7])
def test_distant_clusters_keep_their_own_scale(apart):
    detector = Detector.fit(two_blobs(apart=apart))
    assert detector.score([[10, 0], [1, 0]]).is_anomaly.tolist() == [True, False]


@pytest.mark.parametrize("value", [0, 0.1, 5, 1.7e9])
def test_a_constant_column(value):
    detector = Detector.fit(np.column_stack([two_blobs(), np.full(400, value)]))
    assert "'x2' is constant" in detector.warnings[0]
    rows = [[0, 0, value], [0, 0, np.float32(value)], [0, 0, value + 1]]
    assert detector.score(rows).is_anomaly.tolist() == [False, False, True]


def test_a_stray_off_a_correlation_gets_no_component():
    rows = two_blobs(d=1, apart=0) + 0.01 * two_blobs(seed=1, apart=0)
    detector = Detector.fit(np.vstack([rows, [2, -2]]))
    assert detector.score([[2, -2], [1, 0.8], [1, 1]]).is_anomaly.tolist() == [True, True, False]


def test_copies_and_weights_add_no_components():
    weights = np.random.default_rng(0).integers(1, 20, 400)
    assert Detector.fit(two_blobs().repeat(5, axis=0)).mixture.n_components == 2
    assert Detector.fit(two_blobs(), weights).mixture.n_components == 2


def test_a_contamination_bound_does_not_narrow_one_clean_column():
    detector = Detector.fit(two_blobs(1000, 1), contamination=0.1)
    assert_allclose(detector.mixture.variances, np.ones((2, 1)), atol=0.15)


@pytest.mark.parametrize(("width", "share"), [(1, 0.15), (4, 0.035)])
def test_a_contamination_bound_keeps_the_values_of_sparse_columns(width, share):
    rng = np.random.default_rng(1)
    sparse = (rng.random((2000, width)) < share) * rng.lognormal(4, 1, (2000, width)).round(2)
    detector = Detector.fit(np.hstack([sparse, rng.normal(size=(2000, 2))]), contamination=0.05)
    assert detector.score([[0] * width + [0, 14]]).is_anomaly.all()


def test_uneven_weights_invent_no_components():
    rng = np.random.default_rng(0)
    detector = Detector.fit(rng.normal(size=(600, 4)), rng.lognormal(6, 1, 600))
    assert detector.mixture.n_components == 1
    assert not detector.drift(rng.normal(size=(2000, 4))).drifted


@pytest.mark.parametrize("d", [1, 2, 8])
@pytest.mark.parametrize("seed", range(2))
def test_the_share_of_scattered_anomalies_is_estimated(d, seed):
    rng = np.random.default_rng(seed)
    far = rng.normal(size=(1100, d))
    far *= rng.uniform(8, 20, (1100, 1)) / np.linalg.norm(far, axis=1, keepdims=True)
    rows = rng.permutation(np.vstack([rng.normal(size=(1900, d)), far[:100]]))
    detector = Detector.fit(rows, contamination="auto")
    assert detector.score(far[100:]).is_anomaly.mean() > 0.95
    assert detector.score(rng.normal(size=(10_000, d))).is_anomaly.mean() < 0.02
    assert detector.describe().contamination == pytest.approx(0.05, abs=0.01)
    assert "contamination" in Detector.fit(rows).warnings[-1]


@pytest.mark.parametrize("d", [1, 5])
@pytest.mark.parametrize("kind", ["t3", "cauchy", "lognormal", "laplace", "pareto"])
def test_clean_heavy_tails_are_not_taken_for_contamination(kind, d):
    rng = np.random.default_rng(0)
    draw = {
        "t3": lambda size: rng.standard_t(3, size),
        "cauchy": rng.standard_cauchy,
        "lognormal": lambda size: rng.lognormal(0, 1.5, size),
        "laplace": lambda size: rng.laplace(size=size),
        "pareto": lambda size: rng.pareto(2, size),
    }[kind]
    detector = Detector.fit(draw((2000, d)), contamination="auto")
    assert detector.score(draw((20_000, d))).is_anomaly.mean() < 0.02


def test_labelled_rows_are_neither_fitted_nor_calibrated_on():
    frame = pd.DataFrame(two_blobs(500), columns=["x", "y"]).assign(fraud=False)
    known = pd.DataFrame({"x": np.linspace(7, 9, 300), "y": 0.0, "fraud": True})
    detector = Detector.fit(pd.concat([known, frame]), label_column="fraud")
    assert detector.schema.features == ("x", "y")
    assert (detector.n_units, detector.report.n_rows, detector.report.set_aside.n_rows) == (
        1000,
        1000,
        300,
    )
    assert detector.score(known).is_anomaly.all()
    assert detector.update(pd.concat([known, frame[:50]])).report.n_rows == 1050
