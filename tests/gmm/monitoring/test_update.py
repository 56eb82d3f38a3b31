import json

import numpy as np
import pandas as pd
import pytest

import gmm
from tests.support.data import two_blobs


@pytest.fixture(scope="module")
def detector():
    return gmm.Detector.fit(two_blobs(), n_components=2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flagged(detector, rows):
    return detector.score(rows).is_anomaly.mean()


def updated(detector, batches, forgetting=0.0):
    for batch in batches:
        detector = detector.update(batch, forgetting=forgetting)
    return detector


@pytest.mark.parametrize("structure", ["full", "tied", "diag", "spherical"])
def test_it_equals_a_fit_to_all_rows(structure):
    options = {"n_components": 2, "covariance_type": structure, "regularization": 0}
    first, second = two_blobs(), two_blobs(100, seed=1)[:150] * 1.02
    folded = gmm.Detector.fit(first, **options).update(second).describe()
    whole = gmm.Detector.fit(np.vstack([first, second]), **options).describe()
    for name in ("weights", "means", "covariances", "log_likelihood", "bic", "n_rows"):
        np.testing.assert_allclose(getattr(folded, name), getattr(whole, name), rtol=1e-6)


def test_weights_are_frequencies_and_forgetting_drops_a_share_of_the_old():
    detector = gmm.Detector.fit(np.linspace(-1, 1, 100), n_components=1)
    folded = detector.update([0.5, 1, 50], [10, 15, 0], forgetting=0.75)
    assert folded.report.n_rows == pytest.approx(50)
    assert folded.mixture.means[0, 0] == pytest.approx(20 / 50)


def test_component_numbers_are_kept():
    start = {
        "weights": [0.5, 0.5],
        "means": [[8, 8], [0, 0]],
        "covariances": [np.eye(2).tolist()] * 2,
    }
    folded = gmm.Detector.fit(two_blobs(), init=start).update(two_blobs(seed=1))
    assert folded.score([[8, 8], [0, 0]]).component.tolist() == [0, 1]


@pytest.mark.parametrize(("size", "forgetting"), [(5, 0), (100, 0), (100, 0.2)])
def test_the_false_alarm_rate_holds_after_many_updates(size, forgetting, rng):
    rates, fresh = [], two_blobs(10_000, 4, seed=99)
    holed = np.where(rng.random(fresh.shape) < [0, 0.4, 0.4, 0.4], np.nan, fresh)
    for seed in range(4):
        detector = gmm.Detector.fit(two_blobs(200, 4, seed), n_components=2)
        batches = (two_blobs(size, 4, rng.integers(2**30)) for _ in range(40))
        detector = updated(detector, batches, forgetting)
        rates.append([flagged(detector, fresh), flagged(detector, holed)])
        assert len(json.dumps(detector.to_dict())) < 55_000
        assert not detector.drift(fresh).drifted
    assert np.mean(rates, axis=0) == pytest.approx([0.01, 0.01], abs=0.005)


def test_the_rate_holds_for_new_customers(rng):
    def customers(n):
        rows = np.repeat(two_blobs(n // 2, 6, rng.integers(2**30)), 10, axis=0)
        return rows + rng.normal(0, 0.05, rows.shape)

    detector = gmm.Detector.fit(customers(100), groups=np.arange(1000) // 10, n_components=6)
    folded = updated(detector, (customers(100) for _ in range(5)), forgetting=0.3)
    assert folded.calibration.n_units < 600
    assert flagged(folded, customers(4000)) < 0.025


def test_the_likelihood_never_falls_with_overlapping_components():
    detector = gmm.Detector.fit(two_blobs() * [1, 4], n_components=4, regularization=0)
    report = detector.update(two_blobs(seed=1) * [1.2, 3], forgetting=0.5).report
    assert report.converged
    assert report.n_iter > 2
    assert (np.diff(report.trace) > -1e-9).all()


def test_with_forgetting_it_follows_a_move_and_flags_the_old_place(detector):
    batches = (two_blobs(500, seed=seed) + np.array([3, -3]) for seed in range(1, 5))
    moved = updated(detector, batches, forgetting=0.9)
    fresh = two_blobs(5000, seed=9) + np.array([3, -3])
    assert 0.004 < flagged(moved, fresh) < 0.02
    assert flagged(moved, two_blobs()) > 0.8
    assert (moved.drift(fresh).drifted, moved.drift(two_blobs()).drifted) == (False, True)
    assert sum(moved.summaries[0].masses) > 0.95
    assert gmm.Detector.from_dict(moved.to_dict()).to_dict() == moved.to_dict()


@pytest.mark.parametrize("strength", [0.1, 2])
@pytest.mark.parametrize("forgetting", [0, 0.5])
def test_regularisation_neither_fades_nor_piles_up(forgetting, strength):
    rows = two_blobs()
    detector = gmm.Detector.fit(rows, n_components=2, regularization=strength)
    folded = updated(detector, [rows] * 20, forgetting)
    np.testing.assert_allclose(folded.mixture.variances, detector.mixture.variances, rtol=0.01)
    assert folded.report.regularization == pytest.approx(strength)


def test_point_masses_and_repeated_columns_do_not_collapse(rng):
    def table(n):
        x, sparse = rng.normal(size=n), rng.normal(9, 1, n) * (rng.random(n) < 0.2)
        return np.column_stack([x, x, sparse, np.full(n, 7.0)])

    detector = gmm.Detector.fit(table(500), n_components=2)
    folded = updated(detector, (table(300) for _ in range(40)), forgetting=0.5)
    np.testing.assert_allclose(
        folded.mixture.log_determinants, detector.mixture.log_determinants, atol=2
    )
    assert flagged(folded, table(5000)) < 0.025
    assert any("'x3' is constant" in warning for warning in folded.warnings)


@pytest.mark.parametrize("size", [0, 2, 200])
@pytest.mark.parametrize("wild", [1e9, 1e308])
def test_a_wild_row_is_set_aside(detector, size, wild):
    folded = detector.update(np.vstack([[wild, 0], two_blobs(size, seed=1)]))
    assert folded.report.set_aside.rows == [0]
    assert folded.mixture.variances.max() < 1.3
    assert flagged(folded, [[5, -5]]) == 1
    assert flagged(folded, two_blobs(5000, seed=9)) < 0.025


def test_with_contamination_anomalies_are_not_learned(rng):
    detector = gmm.Detector.fit(two_blobs(500), n_components=2, contamination=0.1)
    fraud = rng.normal([8, 0], 0.3, (30, 2))
    folded = updated(detector, (np.vstack([fraud, two_blobs(seed=s)]) for s in range(1, 11)))
    assert flagged(folded, fraud) == 1
    assert 0.005 < flagged(folded, two_blobs(10_000, seed=99)) < 0.02


def test_skewed_columns_stay_in_their_own_units(rng):
    first, second = rng.lognormal(size=(2, 1000))
    folded = gmm.Detector.fit(first, n_components=1, regularization=0).update(second)
    total = folded.score(np.append(first, second)).log_density.sum()
    assert folded.transforms.by_feature
    assert folded.report.log_likelihood == pytest.approx(total)


def test_a_new_level_is_learned_and_others_stay_unseen(rng):
    def table(kinds, n=600):
        return pd.DataFrame({"kind": rng.choice(kinds, n), "price": rng.normal(size=n)})

    folded = gmm.Detector.fit(table(["b", "c"])).update(table(["a", "b", "c"]))
    assert folded.schema.levels == {"kind": ("b", "c", "a")}
    probes = pd.DataFrame({"kind": ["a", "b", "z"], "price": 0.0})
    assert folded.score(probes).is_anomaly.tolist() == [False, False, True]
    shares = np.diff([0, *folded.summaries[0].cumulative])
    assert shares == pytest.approx([5 / 12, 5 / 12, 1 / 6], abs=0.04)
    assert gmm.Detector.from_dict(folded.to_dict()).schema == folded.schema


def test_a_column_may_be_missing_from_a_whole_batch(detector):
    folded = detector.update(two_blobs(seed=1) * [1, np.nan])
    assert folded.summaries[1].missing == pytest.approx(0.5)
    np.testing.assert_allclose(folded.mixture.means, [[0, 0], [8, 8]], atol=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((0, 2)),), "no rows"),
        (([[0, 0]], [0]), "every weight is zero"),
        (([[0, 0], [np.inf, 0]],), "row 1, column 'x0'"),
        (([[0, 0]], None, 1), "forgetting"),
    ],
)
def test_bad_input(detector, arguments, message):
    with pytest.raises(gmm.GMMError, match=message):
        detector.update(*arguments)


@pytest.mark.parametrize("count", [10, 15, 100])
@pytest.mark.parametrize("scattered", [False, True])
def test_anomalies_in_a_batch_do_not_blind_the_detector(count, scattered, rng):
    angles = rng.uniform(0, 2 * np.pi, count) * scattered
    anomalies = rng.normal(17 * np.column_stack([np.cos(angles), np.sin(angles)]), 0.3)
    detector = gmm.Detector.fit(rng.normal(size=(2000, 2)))
    folded = detector.update(np.vstack([anomalies, rng.normal(size=(500, 2))]))
    assert folded.report.set_aside.rows[:count] == list(range(count))
    assert "set aside" in folded.warnings[-1]
    assert flagged(folded, [[4, -4], *anomalies]) == 1
    assert 0.005 < flagged(folded, rng.normal(size=(20_000, 2))) < 0.02


@pytest.mark.parametrize(("shift", "scale"), [(2, 1), (0, 1.7)])
def test_a_batch_that_has_drifted_is_learned_whole(shift, scale, rng):
    detector = gmm.Detector.fit(rng.normal(size=(4000, 2)))
    folded = detector.update(rng.normal([shift, 0], scale, (500, 2)))
    assert (folded.report.set_aside.n_rows, folded.warnings) == (0, ())


def test_a_rare_new_level_is_learned(rng):
    kinds = ["a"] * 485 + ["new"] * 15
    first = pd.DataFrame({"kind": rng.choice(["a", "b"], 2000), "x": rng.normal(size=2000)})
    folded = gmm.Detector.fit(first).update(pd.DataFrame({"kind": kinds, "x": first.x[:500]}))
    assert folded.report.set_aside.n_rows == 0


def test_a_table_of_counts_counts_as_its_rows(rng):
    first, second = (np.unique(rng.poisson(5, (5000, 2)), axis=0, return_counts=True) for _ in "ab")
    detector = gmm.Detector.fit(*first)
    folded = detector.update(*second)
    assert folded.calibration.n_units > detector.calibration.n_units
    assert flagged(folded, rng.poisson(5, (20_000, 2))) < 0.02


def test_groups_in_a_batch_count_as_one_row_each(detector, rng):
    rows = np.repeat(two_blobs(20, seed=1), 10, axis=0) + rng.normal(0, 0.05, (400, 2))
    grouped = detector.update(rows, groups=np.arange(400) // 10)
    assert (
        grouped.calibration.n_units < detector.update(rng.permutation(rows)).calibration.n_units / 4
    )


def test_levels_match_in_any_letter_case(rng):
    table = pd.DataFrame({"kind": rng.choice(["Phone", "Web"], 600), "x": rng.normal(size=600)})
    lower = table.assign(kind=table.kind.str.lower())
    detector = gmm.Detector.fit(table)
    assert detector.score(lower).p_value.tolist() == detector.score(table).p_value.tolist()
    assert detector.update(lower).schema == detector.schema
    assert detector.compare(gmm.Detector.fit(lower)).js_distance < 0.05


def test_a_trickle_of_anomalies_does_not_blind_the_detector(rng):
    detector = gmm.Detector.fit(rng.normal(size=(1000, 3)))
    batches = rng.normal(size=(20, 100, 3))
    batches[:, :2] *= 12 / np.linalg.norm(batches[:, :2], axis=2, keepdims=True)
    folded = updated(detector, batches)
    assert flagged(folded, [[3, 3, 3]]) == 1
    assert flagged(folded, rng.normal(size=(20_000, 3))) == pytest.approx(0.01, abs=0.006)
    assert folded.report.set_aside.n_rejected >= 40
