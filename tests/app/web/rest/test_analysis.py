import numpy as np
import pytest

from tests.support.data import faithful, two_blobs
from tests.support.server import problem

pytestmark = pytest.mark.usefixtures("geyser")


def post(server, path, **body):
    response = server.http.post(f"/v1/models/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_impute_fills_gaps_and_keeps_the_rest(server, shop):
    filled = post(server, "geyser/impute", points=[[1.9, None], [4.4, 80]])
    assert filled["points"] == [[1.9, pytest.approx(54, abs=2)], [4.4, 80]]
    assert filled["std"] == [[0, pytest.approx(5.6, abs=1)], [0, 0]]
    filled = post(server, f"{shop}/impute", points=[{"price": 101, "kind": None}])
    assert filled["points"] == [[101, "large"]]


def test_sample_is_seeded_and_looks_like_the_data(server):
    drawn = post(server, "geyser/sample", n=4000, seed=3)
    assert drawn == post(server, "geyser/sample?n=4000&seed=3")
    assert drawn != post(server, "geyser/sample", n=4000, seed=4)
    np.testing.assert_allclose(np.mean(drawn["points"], axis=0), faithful().mean(axis=0), rtol=0.03)


def test_drift_tells_a_shifted_batch_from_a_normal_one(server):
    assert not post(server, "geyser/drift", points=faithful().tolist())["drifted"]
    shifted = post(server, "geyser/drift", points=(faithful() + np.array([0, 15])).tolist())
    assert shifted["drifted"]
    assert shifted["p_value"] < 0.01


def test_compare_finds_the_rows_on_which_versions_differ(server):
    server.train("compared", two_blobs(), n_components=2)
    server.train("compared", two_blobs() * 1.5, n_components=2)
    assert post(server, "compared@1/compare", other="compared@1")["js_distance"] < 1e-6
    report = post(server, "compared@1/compare", other="compared@2", points=[[0, 0], [12, 12]])
    assert report["js_distance"] > 0.3
    assert report["differing_rows"] == [1]
    assert report["other"] == {"model": "compared", "version": 2}


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("impute", {"points": [[1, None]], "explain": True}, 422),
        ("sample", {"n": 0}, 422),
        ("drift", {"points": faithful().tolist(), "level": 2}, 422),
        ("drift", {"points": faithful().tolist(), "sample_weight": [2] * 272}, 422),
        ("compare", {}, 422),
        ("compare", {"other": "absent"}, 404),
        ("compare", {"other": "shop"}, 422),
    ],
)
def test_bad_requests(server, shop, route, body, status):
    problem(server.http.post(f"/v1/models/geyser/{route}", json=body), status)


def test_each_compared_version_judges_rows_as_it_scores_them(server, hosts):
    for kinds in ("ab", "abc"):
        rows = [{"x": i % 31 / 7, "kind": kinds[i % len(kinds)]} for i in range(300)]
        server.train("more-levels", rows, n_components=1, promote=True)
    body = {"points": [{"x": 2, "kind": "c"}, {"x": 2, "kind": "a"}], "other": "more-levels@2"}
    report = server.http.post("/v1/models/more-levels@1/compare", json=body).json()
    assert (report["n_flagged"], report["n_flagged_by_other"]) == (1, 0)

    server.train("no-hosts", [{"load": 50 * (i % 2) + i % 9 / 9} for i in range(200)])
    body = {"points": [{"load": 50.5, "at": "2026-01-06T03:00Z", "host": "a"}], "other": hosts}
    report = server.http.post("/v1/models/no-hosts/compare", json=body).json()
    assert (report["n_flagged"], report["n_flagged_by_other"]) == (0, 1)
