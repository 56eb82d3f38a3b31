import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import gmm
from benchmarks.drift import DRIFTING, STEADY, false_alarms, normal, replaced
from benchmarks.planted import planted
from tests.support.data import faithful, two_blobs


@pytest.fixture(scope="module")
def detector():
    return gmm.Detector.fit(normal(np.random.default_rng(0), 2000))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("case", STEADY)
def test_no_alarm_without_drift(case):
    assert not false_alarms(*STEADY[case], seeds=2).any()


def test_the_level_holds_over_many_small_training_sets(rng):
    p_values = np.array(
        [
            gmm.Detector.fit(rng.normal(size=(40, 2)), n_components=1)
            .drift(rng.normal(size=(5000, 2)))
            .p_value
            for _ in range(150)
        ]
    )
    assert all((p_values <= level).mean() <= level for level in (0.02, 0.05, 0.2))


@pytest.mark.parametrize("case", DRIFTING)
def test_each_kind_of_drift_is_found_and_named(detector, rng, case):
    change, named = DRIFTING[case]
    found = detector.drift(change(normal(rng, 5000), rng))
    assert found.drifted
    assert named(found)
    json.dumps(asdict(found), allow_nan=False)


@pytest.mark.parametrize("spread", [0, 0.1, 1])
@pytest.mark.parametrize("d", [1, 2, 16])
def test_a_group_comes_with_its_size_centre_and_rows(rng, d, spread):
    detector = gmm.Detector.fit(two_blobs(200, d), n_components=2)
    centre = np.eye(d)[0] * -9
    batch = replaced(two_blobs(2500, d, seed=1), rng.normal(centre, spread, (100, d)))
    found = detector.drift(batch)
    (group,) = found.groups
    assert found.drifted
    assert len(set(group.rows) ^ set(range(100))) <= 5
    assert group.size == len(group.rows)
    np.testing.assert_allclose(list(group.centre.values()), centre, atol=0.4)


def test_a_burst_of_equal_rows_within_the_training_range_is_a_group():
    detector = gmm.Detector.fit(two_blobs(2500), n_components=2)
    (group,) = detector.drift(replaced(two_blobs(2500, seed=1), np.tile([3.8, 0], (100, 1)))).groups
    assert group.rows == list(range(100))


def test_groups_are_told_from_each_other_and_from_scatter(detector, rng):
    odd = [rng.normal(-7, 0.5, (150, 4)), rng.normal(15, 0.5, (60, 4))]
    odd.append(rng.uniform(-30, 30, (150, 4)))
    groups = detector.drift(replaced(normal(rng, 5000), np.vstack(odd))).groups
    assert [group.size for group in groups] == pytest.approx([150, 60], abs=3)


@pytest.mark.parametrize("d", [1, 2, 16])
def test_a_wider_spread_is_no_group(rng, d):
    truth = planted(rng, 4, d, 10)
    detector = gmm.Detector.fit(truth.sample(2000, rng)[0], n_components=4)
    found = detector.drift(truth.sample(3000, rng)[0] + rng.normal(0, 0.7, (3000, d)))
    assert (found.drifted, found.groups) == (True, [])


def test_a_group_of_an_unseen_level(rng):
    def table(n):
        return pd.DataFrame({"size": rng.normal(size=n), "kind": rng.choice(["a", "b"], n)})

    detector, batch = gmm.Detector.fit(table(2000)), table(5000)
    batch.loc[:99, "kind"] = "new"
    (group,) = detector.drift(batch).groups
    assert (group.rows, group.centre["kind"]) == (list(range(100)), None)


def test_a_group_is_described_in_the_datas_own_terms(rng):
    def payments(n):
        amounts, kinds = rng.lognormal(3, 1, n), rng.choice(["card", "cash"], n)
        return pd.DataFrame({"amount": amounts, "age": rng.normal(40, 8, n), "kind": kinds})

    detector, batch = gmm.Detector.fit(payments(2000)), payments(5000)
    assert "amount" in detector.transforms.by_feature
    batch.loc[1:100, ["amount", "kind"]] = 9000.0, "cash"
    batch.loc[1:20, "age"] = np.nan
    batch.loc[0] = np.nan  # an empty row does not upset the numbering
    found = detector.drift(batch)
    (group,) = found.groups
    assert (group.rows, found.n_empty_rows) == (list(range(1, 101)), 1)
    assert group.centre == {
        "amount": pytest.approx(9000),
        "age": pytest.approx(40, abs=3),
        "kind": "cash",
    }


def test_a_new_level_and_changed_level_shares(rng):
    def table(levels):
        return pd.DataFrame({"a": rng.choice(levels, 2000), "b": rng.choice(["x", "y"], 2000)})

    detector = gmm.Detector.fit(table(["p", "q"]))
    assert not detector.drift(table(["p", "q"])).drifted
    for levels in (["p", "q", "q"], ["p", "q"] * 20 + ["new"]):
        assert [shift.feature for shift in detector.drift(table(levels)).features] == ["a"]


def test_single_precision_is_no_drift():
    rows = np.repeat((faithful() / [3, 30]).round(1), 20, axis=0)
    assert not gmm.Detector.fit(rows, n_components=2).drift(rows.astype(np.float32)).drifted


@pytest.mark.parametrize("wild", [1e9, 1e98, 1e307])
def test_wild_rows_give_finite_answers(detector, rng, wild):
    odd = wild * np.outer(np.append(np.ones(25), rng.normal(size=25)), [1, 1, 0, 0])
    found = detector.drift(replaced(normal(rng, 500), odd))
    assert found.drifted
    json.dumps(asdict(found), allow_nan=False)


@pytest.mark.parametrize(
    ("rows", "level", "message"),
    [
        (np.zeros((0, 4)), 0.01, "no rows"),
        (np.full((3, 4), np.nan), 0.01, "no rows"),
        ([[np.nan] * 4, [0, np.inf, 0, 0]], 0.01, "row 1, column 'x1'"),
        (np.zeros((3, 4)), 1, "level"),
    ],
)
def test_bad_input(detector, rows, level, message):
    with pytest.raises(gmm.GMMError, match=message):
        detector.drift(rows, level)
