import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon

import gmm
from tests.support.data import two_blobs


def shop(kinds, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"price": rng.normal(50, 5, 900), "kind": rng.choice(kinds, 900)})


def test_a_version_does_not_differ_from_itself():
    detector = gmm.Detector.fit(two_blobs())
    found = detector.compare(detector, two_blobs(seed=1))
    assert (found.js_distance, found.differing_rows) == (pytest.approx(0, abs=1e-6), [])
    assert [match.counterpart for match in found.components] == [0, 1]
    assert detector.compare(detector).differing_rows is None
    json.dumps(asdict(found), allow_nan=False)


def test_the_distance_is_that_of_the_densities_in_the_datas_units():
    amounts = np.random.default_rng(0).lognormal(size=1000)
    logged = gmm.Detector.fit(amounts, transform={"x0": "log"}, n_components=1)
    plain = gmm.Detector.fit(amounts, transform="none", n_components=1)
    grid = np.linspace(-20, 200, 200_000)
    exact = jensenshannon(*(np.exp(each.score(grid).log_density) for each in (logged, plain)), 2)
    assert logged.compare(plain).js_distance == pytest.approx(exact, abs=0.01)
    assert plain.compare(logged).js_distance == pytest.approx(logged.compare(plain).js_distance)


def test_rows_on_which_the_flags_differ():
    narrow, wide = (gmm.Detector.fit(two_blobs() * scale, n_components=2) for scale in (1, 1.5))
    found = narrow.compare(wide, [[0, 0], [12, 12], [99, 0], [7, 7]])
    assert found.differing_rows == [1, 3]
    assert (found.n_rows, found.n_flagged, found.n_flagged_by_other) == (4, 2, 2)


def test_features_and_levels_are_matched_by_name():
    first = gmm.Detector.fit(shop(["b", "c"]))
    turned = gmm.Detector.fit(shop(["b", "c"])[["kind", "price"]])
    assert first.compare(turned).js_distance < 0.02
    wider = gmm.Detector.fit(shop(["a", "b", "c"])[["kind", "price"]])
    expected = jensenshannon([0, 1, 1], [1, 1, 1], 2)
    assert first.compare(wider).js_distance == pytest.approx(expected, abs=0.03)
    batch = pd.DataFrame({"price": 50.0, "kind": ["b", "a", "c", "z"]})
    assert first.compare(wider, batch).differing_rows == [1]
    assert wider.compare(first, [[0, 50], [2, 50]]).differing_rows == [0]


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows[["price"]], lambda rows: rows.assign(kind=rows.price // 9)],
    ids=["absent", "numeric"],
)
def test_other_features_are_refused(change):
    first, second = gmm.Detector.fit(shop(["a", "b"])), gmm.Detector.fit(change(shop(["a", "b"])))
    for ours, theirs in ((first, second), (second, first)):
        with pytest.raises(gmm.DataError, match=r"different features.*'kind'"):
            ours.compare(theirs)
