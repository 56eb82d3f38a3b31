"""Normal for this entity, and for this category."""

import numpy as np
import pandas as pd
import pytest

from gmm import Detector, GMMError
from tests.support.documents import damaged, numbers_in
from tests.support.series import customers, office


@pytest.fixture(scope="module")
def detector():
    return Detector.fit(customers(range(300), 30), entity_column="who")


def test_each_entity_is_judged_by_its_own_level(detector):
    new = customers(range(300), 40, seed=1)
    scores = detector.score(new)
    assert 0.006 < scores.is_anomaly.mean() < 0.014
    assert not scores.pooled.any()
    assert detector.score(new.assign(x=new.x + 6)).is_anomaly.mean() > 0.95
    reason = detector.explain(new[:1].assign(x=new.x[0] + 9))[0][0]
    assert reason["expected"] == pytest.approx(new.x[new.who == new.who[0]].mean(), abs=0.7)
    assert reason["high"] - reason["low"] == pytest.approx(4, abs=0.5)
    description = detector.describe()
    assert (description.features, description.levels, description.n_entities) == (
        ["x", "y"],
        {},
        300,
    )


@pytest.mark.parametrize("spread", [0, 0.7])
def test_few_rows_and_none_keep_the_rate(spread):
    sizes = {200: range(40), 6: range(100, 400), 2: range(500, 800), 0: range(1000, 2000)}
    rates = []
    for seed in range(3):
        parts = [customers(numbers, n, spread, seed) for n, numbers in sizes.items() if n]
        detector = Detector.fit(pd.concat(parts), entity_column="who")
        scores = [detector.score(customers(numbers, 30, spread, 9)) for numbers in sizes.values()]
        assert [each.pooled.mean() for each in scores] == [0, 0, 1, 1]
        rates.append([each.is_anomaly.mean() for each in scores])
    assert np.mean(rates, axis=0) == pytest.approx([0.012] * 4, abs=0.008)


def test_a_quiet_entity_is_not_drowned_by_a_noisy_one():
    detector = Detector.fit(customers(range(20), 300, spread=2), entity_column="who")
    new = customers(range(20), 1000, spread=2, seed=1)
    assert new.assign(flag=detector.score(new).is_anomaly).groupby("who").flag.mean().max() < 0.035
    shifted = new.assign(x=new.x + 7 * new.groupby("who").x.transform("std"))
    assert detector.score(shifted).is_anomaly.mean() > 0.97


def test_one_unusual_entity_and_wild_values_leave_the_others_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"who": np.arange(12_000) % 400, "x": rng.normal(size=12_000)})
    frame.loc[frame.who == 0, "x"] += 12
    frame.loc[1, "x"] = 1e9
    probes = pd.DataFrame({"who": [0, 0, 1, 1], "x": [12, 0, 0, 12]})
    flags = Detector.fit(frame, entity_column="who").score(probes).is_anomaly
    assert flags.tolist() == [False, True, False, True]


def test_an_update_learns_new_entities(detector):
    folded = detector.update(
        pd.concat([customers(range(280, 340), 30, seed=2), customers([999], 2)])
    )
    new = customers(range(340), 60, seed=3)
    scores = Detector.from_dict(folded.to_dict()).score(new)
    assert not scores.pooled.any()
    assert 0.005 < scores.is_anomaly[new.who.str[1:].astype(int) >= 300].mean() < 0.02
    assert 0.006 < scores.is_anomaly.mean() < 0.014
    assert folded.score(new.assign(y=new.y - 6)).is_anomaly.mean() > 0.95
    assert folded.score(customers([999], 2)).pooled.all()
    assert not folded.drift(new).drifted
    assert folded.compare(detector, new).n_flagged_by_other is not None


def fleet(start, days, seed):
    """Each host has its own size, and its own peak hour."""
    hosts = []
    for i in range(5):
        frame = office(start, days, seed=10 * seed + i)[["when", "load", "noise"]]
        frame["load"] = [*np.roll(frame.load[:-1], 25 * i), np.nan]
        hosts.append(frame.assign(load=frame.load * 4**i, host=f"web-{i}"))
    return pd.concat(hosts)


def test_each_host_gets_its_own_cycle_and_a_late_one_blinds_nobody():
    rows = fleet("2024-01-01", 20, 0)
    rows = rows[(rows.host != "web-4") | (rows.when > "2024-01-17")]
    detector = Detector.fit(rows, time_column="when", entity_column="host", transform="none")
    later = fleet("2024-03-04", 14, 1).dropna()
    assert (
        later.assign(flag=detector.score(later).is_anomaly).groupby("host").flag.mean().max() < 0.03
    )
    assert detector.score(later.assign(load=later.load * 1.2)).is_anomaly.mean() > 0.95
    peaks = [np.argmax(detector.cycles(f"web-{i}")[0].expected) / 4 for i in range(3)]
    assert peaks == pytest.approx([6, 10.2, 14.3], abs=1)
    assert detector.score(detector.sample(2000, 0)[0]).is_anomaly.mean() < 0.02
    with pytest.raises(GMMError, match="no host called 'web-9'"):
        detector.cycles("web-9")


def test_an_unused_identifier_is_pointed_out():
    frame = customers(range(2000), 6).rename(columns={"who": "customer_id"})
    (warning,) = [x for x in Detector.fit(frame).warnings if "would explain" in x]
    assert "100%" in warning
    assert "set entity_column to 'customer_id'" in warning


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_number_that_disagrees_with_its_level_is_flagged(noise):
    def table(seed, shift=0):
        rng = np.random.default_rng(seed)
        codes = rng.integers(16, size=4000)
        sparse = (rng.random((4000, 3)) < 0.08) * rng.lognormal(5, 1, (4000, 3)).round()
        years = (codes + shift * rng.integers(1, 16, 4000)) % 16 + rng.normal(0, noise, 4000)
        return pd.DataFrame(sparse, columns=list("abc")).assign(
            school=np.char.add("s", codes.astype(str)), years=years
        )

    detector = Detector.fit(table(0))
    assert detector.score(table(1)).is_anomaly.mean() < 0.016
    assert detector.score(table(1).astype({"years": "float32"})).is_anomaly.mean() < 0.016
    assert detector.score(table(1, shift=1)).is_anomaly.mean() > 0.97
    assert detector.score(table(1).assign(school=None)).is_anomaly.mean() < 0.03
    filled = detector.impute(table(1).assign(school=None))[0]
    assert (filled[:, 3] == detector.matrix(table(1))[:, 3]).mean() > 0.99
    assert not detector.drift(table(1)).drifted


def test_an_entity_with_few_rows_is_not_given_away():
    frame = pd.concat([customers(range(30), 20), few := customers(range(50, 60), 1)])
    detector = Detector.fit(frame, entity_column="who")
    assert all(term.keys.size in (0, 30) for term in detector.baseline.terms)
    assert abs(np.array(numbers_in(detector.to_dict()))[:, None] - few.x.to_numpy()).min() > 1e-6


def test_a_damaged_baseline_is_refused_or_still_scores():
    stored = Detector.fit(
        fleet("2024-01-01", 3, 0), time_column="when", entity_column="host"
    ).to_dict()
    keys = ["terms", "times", "entity", "centres", "entity_rows", "span", "levels"]
    for detector in filter(None, damaged(stored, keys)):
        assert all(np.isfinite(each).all() for each in detector.score(detector.sample(3, 0)[0]))


def test_a_cycle_shows_beside_hosts_that_are_a_mere_category():
    rows = fleet("2024-01-01", 7, 0).dropna()
    rows["load"] = np.tile(rows.load[rows.host == "web-0"], 5) + 500 * rows.host.str[-1].astype(int)
    before = Detector.fit(rows)
    assert "set time_column to 'when'" in before.warnings[-1]
    assert Detector.fit(rows, time_column="when").cycles()[0].feature == "load"
    after = Detector.fit(rows.drop(columns="when"), entity_column="host")
    assert before.compare(after, rows).js_distance < 0.4
