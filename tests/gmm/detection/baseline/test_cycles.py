"""Normal at this hour."""

import numpy as np
import pandas as pd
import pytest

from gmm import DataError, Detector
from tests.support.series import office, wandering


@pytest.fixture(scope="module")
def detector():
    return Detector.fit(office(), time_column="when")


def at(time, calls, load):
    return {"when": [time], "calls": [calls], "load": [load], "noise": [0]}


def test_sharp_and_smooth_cycles_are_kept_where_they_help(detector):
    effects = {(each.feature, each.context) for each in detector.describe().baseline}
    assert effects == {("calls", "workweek"), ("load", "day")}
    later = office("2024-03-04", 70, seed=1)
    assert 0.005 < detector.score(later).is_anomaly.mean() < 0.016
    openings = later[(later.when.dt.hour == 9) | (later.when.dt.hour == 8)]
    assert detector.score(openings).is_anomaly.mean() < 0.025
    assert np.diag(detector.mixture.covariances[0]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("time", "calls", "flagged"),
    [
        ("2024-06-03 12:00", 40, False),
        ("2024-06-03 12:00", 10, True),
        ("2024-06-08 12:00", 40, True),
        ("2024-06-08T14:00+02:00", 10, False),
        (1717416000, 40, False),
        (None, 25, False),
        (None, 250, True),
    ],
)
def test_a_value_is_judged_for_its_time(detector, time, calls, flagged):
    assert detector.score(at(time, calls, 50)).is_anomaly.tolist() == [flagged]


def test_explanations_imputations_and_the_cycle_are_for_that_time(detector):
    reason = detector.explain(at("2024-06-03 06:00", 10, 40))[0][0]
    assert reason["feature"] == "load"
    assert [reason[x] for x in ("low", "expected", "high")] == pytest.approx([58, 60, 62], abs=0.6)
    filled, deviations = detector.impute(at("2024-06-03 12:00", None, None))
    assert filled[0] == pytest.approx([40, 50, 0, 1717416000], abs=0.7)
    assert deviations[0] == pytest.approx([1, 1, 0, 0], abs=0.2)
    calls, load = detector.cycles()
    assert (calls.period, load.period, load.hours[24]) == ("week", "day", 6)
    assert (load.low[24], load.high[24]) == pytest.approx((58, 62), abs=0.6)
    assert (calls.expected[48], calls.expected[48 + 5 * 96]) == pytest.approx((40, 10), abs=0.6)


def test_the_density_is_conditional_on_the_time_and_in_the_datas_units():
    frame = office()
    busy = np.where(frame.when.dt.hour >= 12, 4, 1)
    frame["amount"] = np.exp(frame.calls / 10 + 0.2 * frame.noise * busy)
    detector = Detector.fit(frame[["when", "amount"]], time_column="when")
    assert detector.transforms.by_feature
    grid = np.sinh(np.linspace(-8, 12, 100_001))
    for time in (1717416000, 1717380000, np.nan):
        rows = np.column_stack([grid, np.full(len(grid), time)])
        assert np.trapezoid(np.exp(detector.score(rows).log_density), grid) == pytest.approx(
            1, abs=0.01
        )
    assert detector.score(frame).log_density.sum() == pytest.approx(detector.report.log_likelihood)
    assert detector.score(frame[busy > 1]).is_anomaly.mean() < 0.016


def test_samples_drift_comparison_and_updates_follow_the_cycle(detector):
    drawn = detector.sample(3000, seed=0)[0]
    assert detector.score(drawn).is_anomaly.mean() < 0.02
    assert drawn[:, 0].max() > 40
    later = office("2024-03-04", 7, seed=1)
    night = later[later.when.dt.hour < 5]
    assert not detector.drift(night).drifted
    assert [x.feature for x in detector.drift(night.assign(load=night.load - 3)).features] == [
        "load"
    ]
    newer = detector.update(later, forgetting=0.2)
    assert newer.compare(detector).js_distance < 0.1
    assert 0.004 < newer.score(office("2024-05-06", 70, seed=2)).is_anomaly.mean() < 0.016
    timeless = Detector.fit(office())
    assert timeless.compare(detector, later).js_distance > 0.3
    assert "would explain 99% of the variance left in 'calls'" in timeless.warnings[0]
    assert "set time_column to 'when'" in timeless.warnings[0]


def test_cycles_follow_the_clock_through_its_changes():
    zone = "Europe/Berlin"
    winter, summer = office("2024-03-11", zone=zone), office("2024-07-01", zone=zone, seed=1)
    detector = Detector.from_dict(Detector.fit(winter, time_column="when", timezone=zone).to_dict())
    assert detector.score(summer).is_anomaly.mean() < 0.02
    local = summer.assign(when=summer.when.dt.strftime("%Y-%m-%d %H:%M"))
    assert detector.score(local).p_value.tolist() == detector.score(summer).p_value.tolist()
    assert detector.score(summer[54:55]).p_value == pytest.approx(
        detector.score(summer).p_value[54]
    )


@pytest.mark.parametrize(
    ("days", "step", "share"), [(21, "1min", 0.05), (35, "1h", 1), (8, "5min", 1)]
)
def test_irregular_and_sparse_times(days, step, share):
    frame = office(days=days, step=step).sample(frac=share, random_state=0)
    detector = Detector.fit(frame, time_column="when")
    later = office("2024-03-04", 28, step, seed=1)
    assert detector.score(later).is_anomaly.mean() < 0.025
    assert detector.score(later.assign(load=later.load + 9)).is_anomaly.mean() > 0.9


def test_less_than_a_cycle_and_mere_wandering_give_no_cycle():
    short = Detector.fit(office(days=0.6, step="1min"), time_column="when")
    frame = pd.DataFrame(wandering(3000, 8)).assign(when=office().when[:3000])
    assert short.cycles() == Detector.fit(frame, time_column="when").cycles() == []


def test_scoring_needs_the_time(detector):
    with pytest.raises(DataError, match="'when' is absent"):
        detector.score(office().drop(columns="when"))
