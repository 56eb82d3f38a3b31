import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmm import Detector
from tests.support.data import two_blobs
from tests.support.documents import damaged, numbers_in
from tests.support.mixtures import STRUCTURES

FORMAT_1 = Path(__file__).with_name("format_1")  # detectors and their scores, written by 0.1.0


@pytest.fixture(scope="module")
def table():
    rows = two_blobs()
    return pd.DataFrame(
        {
            "kind": np.where(rows[:, 0] > 1, "a", "b"),
            "x": rows[:, 0],
            "size": np.exp(two_blobs(seed=1, apart=0)[:, 1]),
        }
    )


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_stored_detector_scores_bit_for_bit(table, structure):
    detector = Detector.fit(table, covariance_type=structure)
    rows = table.assign(x=table["x"].mask(table.index % 3 == 0))
    stored = json.loads(json.dumps(detector.to_dict(), allow_nan=False))
    for loaded in (Detector.from_dict(stored), pickle.loads(pickle.dumps(detector))):
        assert loaded.describe() == detector.describe()
        for ours, theirs in zip(loaded.score(rows), detector.score(rows), strict=True):
            assert_array_equal(ours, theirs)


def test_a_damaged_document_is_refused_or_still_answers(table):
    loaded, rows = list(damaged(Detector.fit(table).to_dict())), [[0, 1, 1], [np.nan, 1, 1e9]]
    for detector in filter(None, loaded):
        answers = (*detector.score(rows), detector.describe().false_alarm_interval)
        assert all(np.isfinite(each).all() for each in (*answers, detector.drift(rows).p_value))
    assert loaded.count(None) > 200


def test_extreme_rows_are_flagged_with_finite_numbers():
    detector = Detector.fit(two_blobs())
    for rows in (np.array([[4_000_000_000, 0]]), [[1e308, 1e308]], [[-1e308, np.nan]]):
        scores = detector.score(rows)
        assert scores.is_anomaly.all()
        assert all(np.isfinite(each).all() for each in scores)
        assert scores.responsibilities.sum() == pytest.approx(1)


def test_no_rows_give_no_scores():
    assert Detector.fit(two_blobs()).score(np.empty((0, 2))).responsibilities.shape == (0, 2)


def test_components_keep_the_live_versions_numbers():
    rng = np.random.default_rng(0)

    def fit(*centres):
        return Detector.fit(np.repeat(centres, 200, 0) + rng.normal(size=(200 * len(centres), 2)))

    live, new = fit([0, 20], [1, 0]), fit([1, 20], [0, 0], [-30, 0])
    assert_allclose(new.aligned_to(live).mixture.means, [[1, 20], [0, 0], [-30, 0]], atol=0.3)


def test_point_masses_are_drawn_exactly_and_no_draw_crosses_them():
    rng = np.random.default_rng(0)
    busy = rng.random(3000) < 0.3
    rows = np.column_stack(
        [busy * rng.lognormal(3, 1, 3000), rng.normal(5 * busy), rng.poisson(2, 3000)]
    )
    detector = Detector.fit(rows)
    drawn = detector.sample(5000, seed=1)[0]
    assert (drawn[:, 0] == 0).mean() == pytest.approx(0.7, abs=0.03)
    assert drawn[:, [0, 2]].min() == 0
    assert (drawn[:, 2] % 1 == 0).mean() > 0.97
    assert ((drawn[:, 0] > 0) == (drawn[:, 1] > 2.5)).mean() > 0.93
    assert detector.sample(1)[0][0, 1] != detector.sample(1)[0][0, 1]


@pytest.mark.parametrize("spread", [0.2, 1.5])
@pytest.mark.parametrize("n", [8, 40, 400])
def test_a_stored_model_holds_no_row(n, spread):
    salaries = np.random.default_rng(n).lognormal(11, spread, (2, n)).round(2)
    salaries[0, 0] *= 4
    detector = Detector.fit(salaries[0])
    for each in (detector, detector.update(salaries[1]), detector.update(salaries[1, :1])):
        stored = np.array(numbers_in(each.to_dict()))
        assert abs(stored[:, None] - salaries.ravel()).min() > 1e-3


@pytest.mark.parametrize("name", ["plain", "mixed"])
def test_format_1_scores_as_its_release_did(name):
    stored = json.loads(gzip.decompress((FORMAT_1 / f"{name}.json.gz").read_bytes()))
    detector, rows = Detector.from_dict(stored["detector"]), np.array(stored["rows"], float)
    for each in (detector, Detector.from_dict(detector.to_dict())):
        assert (each.options.flag_by, each.threshold) == ("density", stored["threshold"])
        for field, scores in each.score(rows)._asdict().items():
            assert_allclose(scores, stored["scores"][field], rtol=1e-9, atol=1e-300)
    assert not detector.drift(detector.sample(200, 0)[0]).groups
    assert detector.update(detector.sample(200, 0)[0]).threshold == pytest.approx(
        detector.threshold, abs=1
    )
    assert len(detector.explain(rows)) == len(rows)
