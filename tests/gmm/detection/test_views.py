"""What the fine and the coarse view each catch, and on which side."""

import re

import numpy as np
import pandas as pd
import pytest

from gmm import Detector, OptionError
from gmm.kernels.views import FINE
from tests.support.data import two_blobs
from tests.support.mixtures import with_gaps


@pytest.mark.parametrize(("d", "missing"), [(1, 0), (2, 0), (5, 0), (5, 0.1), (16, 0)])
@pytest.mark.parametrize("seed", range(2))
def test_a_tight_group_in_training_stays_unusual_and_is_reported(d, missing, seed):
    rng, centre = np.random.default_rng(seed), np.resize([16.0, -2], d)
    group = rng.normal(centre, 0.2, (260, d))
    rows = rng.permutation(np.vstack([two_blobs(970, d, seed=seed), group[:60]]))
    detector = Detector.fit(with_gaps(rows, missing))
    assert np.median(detector.score(with_gaps(group[60:], missing)).p_value) < 0.05
    assert detector.score(two_blobs(5000, d, seed=9)).is_anomaly.mean() < 0.015
    (warning,) = detector.warnings
    assert int(warning.split()[0]) == pytest.approx(60, abs=8)
    assert float(re.search(r"x0 = (\d+\.?\d*)", warning)[1]) == pytest.approx(16, abs=0.2)
    assert detector.threshold is None

    like_the_group, like_nothing = detector.explain([centre, -3 * centre], top=1)
    assert [like_the_group[0]["view"], like_nothing[0]["view"]] == ["coarse", "fine"]
    assert abs(like_the_group[0]["observed"] - like_the_group[0]["expected"]) > 2


def test_by_density_the_group_is_normal():
    rng = np.random.default_rng(0)
    rows = np.vstack([two_blobs(970), rng.normal([16, -2], 0.2, (60, 2))])
    detector = Detector.fit(rows, flag_by="density")
    assert detector.score([[16, -2]]).p_value > 0.3
    assert detector.describe().threshold == detector.threshold < 0


def test_a_group_that_updates_bring_stays_unusual():
    rng = np.random.default_rng(0)

    def table(seed):
        return np.vstack(
            [two_blobs(485, 5, seed=seed), rng.normal([16, -2, 4, 4, 4], 0.2, (30, 5))]
        )

    detector = Detector.fit(table(0))
    for seed in range(1, 6):
        detector = detector.update(table(seed), forgetting=0.3)
    assert np.median(detector.score(table(9)[970:]).p_value) < 0.05


@pytest.mark.parametrize("stray", [False, True])
def test_a_value_past_a_cap_is_flagged(stray):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(85, 20, 1500).clip(max=100), rng.normal(size=1500)])
    rows[0, 0] = 104 if stray else 100
    detector = Detector.fit(rows)
    probes = [[101, 0], [100.1, np.nan], [100, 0], [99, 0]]
    assert detector.score(probes).is_anomaly.tolist() == [True, True, False, False]
    reason = detector.explain([[101, 1.5]])[0][0]
    assert (reason["feature"], reason["high"] <= 100) == ("x0", True)
    assert not detector.update(rows[1:] + np.array([9, 0])).score([[101, 0]]).is_anomaly.any()


@pytest.mark.parametrize("flag_by", ["auto", "density"])
def test_a_direction_flags_one_side_at_the_full_rate(flag_by):
    new = two_blobs(10_000, seed=9)
    detectors = [
        Detector.fit(two_blobs(1500, seed=s), direction="up", flag_by=flag_by) for s in range(3)
    ]
    assert 0.006 < np.mean([each.score(new).is_anomaly for each in detectors]) < 0.014
    probes = [[15, 8], [0, 5.5 - 1], [-9, 0], [-90, -90], [8, 4.5], [15, -90]]
    assert detectors[0].score(probes[:1] + probes[2:5]).is_anomaly.tolist() == [True] + [False] * 3
    assert detectors[0].threshold is None


def test_directions_go_by_column():
    frame = pd.DataFrame(two_blobs(1000, 3, apart=0), columns=["errors", "sales", "heat"])
    detector = Detector.fit(frame, direction={"errors": "up", "sales": "down"})
    probes = np.vstack([7 * np.eye(3), -7 * np.eye(3), [-50, -7, 0]])
    flags = [True, False, True, False, True, True, True]
    assert Detector.from_dict(detector.to_dict()).score(probes).is_anomaly.tolist() == flags
    assert detector.explain(probes[-1:])[0][0]["feature"] == "sales"
    with pytest.raises(OptionError, match="'cost', which is not a numeric feature"):
        Detector.fit(frame, direction={"cost": "up"})


@pytest.mark.parametrize("flag_by", ["auto", "density"])
@pytest.mark.parametrize("n_empty", [0, 40])
def test_a_row_with_nothing_observed_is_as_rare_as_in_training(n_empty, flag_by):
    detector = Detector.fit(
        np.vstack([two_blobs(), np.full((n_empty, 2), np.nan)]), flag_by=flag_by
    )
    scores = detector.score([[0, np.nan], [np.nan, np.nan]])
    assert scores.log_density[1] == 0
    assert scores.responsibilities[1].tolist() == detector.mixture.weights.tolist()
    assert scores.p_value[1] == pytest.approx(n_empty / 440, abs=0.001)
    assert scores.is_anomaly.tolist() == [False, not n_empty]
    assert detector.explain([[np.nan, np.nan]]) == [[]]


@pytest.mark.parametrize(("d", "n"), [(3, 1), (6, 700), (9, 3000)])
def test_an_ensemble_averages_its_members_nearest_components_in_any_order(d, n):
    rng = np.random.default_rng(d)
    cells = rng.normal(size=(3000, d)) + 5 * rng.normal(size=(4, d))[rng.integers(4, size=3000)]
    table = pd.DataFrame(cells).add_prefix("x").assign(kind=rng.choice(list("abc"), 3000))
    detector = Detector.fit(table)
    given, views = detector.matrix(table[:n]), detector.views
    rows = detector.baseline.forward(given)[0]
    found = views.score(given, rows).surprises
    for ensemble, surprises in zip(views.ensembles, found[FINE:], strict=False):
        scores = [member.score(rows) for member in ensemble.counted]
        peaks = [x.log_density + np.log(x.responsibilities.max(axis=1)) for x in scores]
        np.testing.assert_allclose(surprises, -np.mean(peaks, axis=0))
    order = rng.permutation(n)[: n // 2 + 1]
    np.testing.assert_array_equal(views.score(given[order], rows[order]).surprises, found[:, order])
