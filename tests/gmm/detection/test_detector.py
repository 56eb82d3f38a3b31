import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmm import Detector, GMMError
from tests.support.data import two_blobs
from tests.support.mixtures import STRUCTURES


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


def paths(value, path=()):
    yield path
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:1])
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield from paths(child, (*path, key))


def test_a_damaged_document_is_refused_or_still_scores(table):
    stored, refused = Detector.fit(table).to_dict(), 0
    for *parents, last in list(paths(stored))[1:]:
        for damage in (None, [], -1, 1e308, "x"):
            place = damaged = copy.deepcopy(stored)
            for key in parents:
                place = place[key]
            place[last] = damage
            try:
                detector = Detector.from_dict(damaged)
            except GMMError:
                refused += 1
            else:
                scores = detector.score([[0, 1, 1], [np.nan, 1, 1e9]])
                assert all(
                    np.isfinite(each).all()
                    for each in (*scores, detector.describe().false_alarm_interval)
                )
    assert refused > 200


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
