import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from tests.support.data import faithful, two_blobs
from tests.support.server import problem

pytestmark = pytest.mark.usefixtures("geyser")
SCORE = "/v1/models/geyser/score"


@pytest.fixture(scope="module")
def blobs(server):
    server.train("scoring-blobs", two_blobs())
    return "scoring-blobs"


@pytest.mark.parametrize("n_rows", [1, 272, 60_000])  # the last one leaves the event loop
def test_scores_are_those_of_the_described_mixture(server, geyser, n_rows):
    points = np.resize(faithful(), (n_rows, 2))
    parts = zip(geyser["weights"], geyser["means"], geyser["covariances"], strict=True)
    joint = np.column_stack(
        [np.log(weight) + multivariate_normal(*shape).logpdf(points) for weight, *shape in parts]
    )
    scores = server.score("geyser", points)
    assert (scores["model"], scores["version"]) == ("geyser", 1)
    np.testing.assert_allclose(scores["log_density"], logsumexp(joint, axis=1), atol=1e-9)
    np.testing.assert_allclose(scores["responsibilities"], softmax(joint, axis=1), atol=1e-9)
    assert scores["component"] == joint.argmax(axis=1).tolist()
    assert scores["is_anomaly"] == [p <= 0.01 for p in scores["p_value"]]


@pytest.mark.parametrize("point", [[4000000000, 0], [1e308, 1e308], [-1e308, 1e308], [10**30, 0]])
def test_huge_values_are_flagged_with_finite_numbers(server, blobs, point):
    scores = server.score(blobs, [point])
    assert scores["is_anomaly"] == [True]
    assert -np.inf < scores["log_density"][0] < 0
    assert 0 < scores["p_value"][0] <= 0.01
    assert sum(scores["responsibilities"][0]) == pytest.approx(1)


@pytest.mark.parametrize(
    "body",
    [
        {"points": [3.6, 79]},
        {"points": [[79, 3.6]], "features": ["waiting", "eruptions"]},
        {"points": [{"waiting": 79, "eruptions": 3.6}]},
        {"points": [{"Waiting ": 79, "note": "extra", "ERUPTIONS": 3.6}]},
    ],
)
def test_named_columns_in_any_order_score_the_same(server, body):
    assert server.http.post(SCORE, json=body).json() == server.score("geyser", [[3.6, 79]])


@pytest.mark.parametrize(
    ("points", "row", "column"),
    [
        ("[[3.6, 79, 1]]", 0, None),
        ("[[3.6, 79], [1.8]]", 1, None),
        ("[[3.6], [79, 1.8, 54]]", 0, None),
        ('[[3.6, 79], [1.8, "soon"]]', 1, "waiting"),
        ("[[3.6, 79], [Infinity, 54]]", 1, "eruptions"),
        ("[[3.6, 79], [1.8, 1e999]]", 1, "waiting"),
        ('[{"eruptions": 3.6, "waiting": 79}, {"eruptions": 1.8}]', 1, "waiting"),
    ],
)
def test_bad_rows_get_a_422_that_names_the_place(server, points, row, column):
    fault = problem(server.http.post(SCORE, content=f'{{"points": {points}}}'), 422)
    assert fault["row"] == row
    if column:
        assert fault["column"] == column
        assert column in fault["detail"]


def test_options_work_in_the_query_and_in_the_body(server):
    options = {"false_alarm_rate": 0.999, "outputs": "is_anomaly,p_value"}
    in_query = server.score("geyser", [[3.6, 79]], **options)
    assert in_query == server.http.post(SCORE, json={"points": [[3.6, 79]], **options}).json()
    assert set(in_query) == {"model", "version", "p_value", "is_anomaly"}
    assert in_query["is_anomaly"] == [True]


@pytest.mark.parametrize("query", ["false_alarm_rate=1", "outputs=score", "explian=true"])
def test_a_bad_option_is_named(server, query):
    response = server.http.post(f"{SCORE}?{query}", json={"points": [[3.6, 79]]})
    assert query.partition("=")[0] in problem(response, 422)["detail"]


def test_the_explanation_blames_the_odd_feature(server, shop):
    [reasons] = server.score("geyser", [[4.4, 200]], explain=True)["explanation"]
    assert (reasons[0]["feature"], reasons[0]["observed"]) == ("waiting", 200)
    [reasons] = server.score(shop, [{"price": 11, "kind": "huge"}], explain=True)["explanation"]
    assert (reasons[0]["feature"], reasons[0]["expected"]) == ("kind", "small")


def test_files_go_in_and_come_out(server):
    expected = server.score("geyser", [[3.6, 79]])["log_density"]
    np.save(body := io.BytesIO(), np.array([[3.6, 79]]))
    headers = {"Content-Type": "application/x-npy", "Accept": "application/x-npz"}
    binary = server.http.post(SCORE, content=body.getvalue(), headers=headers)
    assert np.load(io.BytesIO(binary.content))["log_density"].tolist() == expected

    text = server.http.post(
        f"{SCORE}?id_column=ticket&outputs=log_density",
        content="ticket,waiting,eruptions\n007,79,3.6\n",
        headers={"Content-Type": "text/csv", "Accept": "text/csv"},
    )
    assert text.text.splitlines() == ["id,log_density", f"007,{expected[0]}"]


@pytest.mark.parametrize(
    ("ref", "status"), [("absent", 404), ("geyser@9", 404), ("geyser@no", 404), ("%2E%2E", 422)]
)
def test_a_bad_reference(server, ref, status):
    problem(server.http.post(f"/v1/models/{ref}/score", json={"points": [[3.6, 79]]}), status)


cells = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3)
)
keys = st.sampled_from(["points", "features", "eruptions", "waiting", "id_column", "\ud800"])
values = st.recursive(
    cells, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8
)
documents = st.fixed_dictionaries(
    {"points": st.lists(st.lists(cells, min_size=2, max_size=2), max_size=4) | values},
    optional={"features": values, "explain": st.booleans()},
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    route=st.sampled_from(["score", "score", "impute", "drift", "compare?other=geyser", "sample"]),
    media_type=st.sampled_from(["application/json"] * 4 + ["text/csv", "application/x-npy"]),
    body=(documents | values).map(json.dumps) | st.binary(max_size=30),
)
def test_no_input_gives_a_500(server, route, media_type, body):
    response = server.http.post(
        f"/v1/models/geyser/{route}", content=body, headers={"Content-Type": media_type}
    )
    if response.is_error:
        problem(response, 422)
    elif route == "score":
        scores = response.json()
        assert np.isfinite(scores["log_density"] + scores["p_value"]).all()


@pytest.mark.parametrize("route", ["score", "sample", "rollback", "import"])
def test_deep_nesting_is_refused(server, route):
    body = '{"points": ' + "[" * 20_000 + "]" * 20_000 + "}"
    problem(server.http.post(f"/v1/models/geyser/{route}", content=body), 422)


def test_only_flagged_rows_are_explained_on_request(server):
    points = [[3.6, 79], [1.8, 95]]
    full = server.score("geyser", points, explain=True)["explanation"]
    flagged = server.score("geyser", points, explain="flagged", top=1, outputs="p_value")
    assert flagged["explanation"] == [[], full[1][:1]]


def test_a_bad_cell_flags_its_row_and_skipped_lines_are_listed(server):
    csv = "eruptions,waiting\n3.6,79\n\n3.6,soon\n"
    headers = {"Content-Type": "text/csv"}
    assert problem(server.http.post(SCORE, content=csv, headers=headers), 422)["line"] == 4
    path = f"{SCORE}?on_error=flag&outputs=is_anomaly"
    scores = server.http.post(path, content=csv, headers=headers).json()
    assert scores["is_anomaly"] == [False, True]
    assert scores["error"][0] is None
    assert "soon" in scores["error"][1]
    assert [entry["line"] for entry in scores["skipped"]] == [3]
    as_csv = server.http.post(path, content=csv, headers=headers | {"Accept": "text/csv"})
    assert json.loads(as_csv.headers["gmm-skipped"]) == scores["skipped"]


def test_accept_may_come_in_several_lines_and_rule_a_type_out(server):
    lines = [("Accept", "text/csv;q=0.5"), ("Accept", "application/json;q=0")]
    response = server.http.post(SCORE, json=[[3.6, 79]], headers=lines)
    assert response.headers["content-type"] == "text/csv"


def test_a_row_with_nothing_observed_is_answered_and_flagged(server, geyser):
    scores = server.score("geyser", [[3.6, 79], [None, None]])
    assert scores["log_density"][1] == 0
    assert scores["responsibilities"][1] == pytest.approx(geyser["weights"])
    assert scores["is_anomaly"] == [False, True]
