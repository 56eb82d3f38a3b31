import pytest

import gmm
from app.store.documents import ModelDocument, Origin
from tests.support.data import two_blobs
from tests.support.jobs import ROWS, versions
from tests.support.load import scoring
from tests.support.server import wait_for

PROBE = two_blobs(3, seed=99).tolist()


@pytest.fixture
def name(server, request):
    """A model of this test's own, with versions 1 to 3."""
    name = request.node.originalname
    for seed in range(3):
        server.train(name, two_blobs(seed=seed), n_components=2)
    return name


def live(server, name):
    return server.score(name, PROBE)["version"]


def test_a_change_is_served_at_once_and_recorded(server, name):
    url = f"/v1/models/{name}"
    server.http.put(f"{url}/aliases/canary", json={"version": 1}).raise_for_status()
    assert live(server, f"{name}@canary") == 1
    assert server.http.post(f"{url}/rollback").json()["version"] == 2
    assert live(server, name) == 2
    assert server.http.delete(f"{url}/aliases/canary").status_code == 204
    assert server.http.get(f"{url}@canary").status_code == 404
    assert server.http.delete(f"{url}/aliases/live").status_code == 409

    history = server.http.get(f"{url}/history?limit=4").json()["items"]
    assert [(c["alias"], c["previous"], c["version"], c["cause"]) for c in history] == [
        ("canary", 1, None, "request"),
        ("live", 3, 2, "rollback"),
        ("canary", None, 1, "request"),
        ("live", 2, 3, "train"),
    ]


def test_a_change_can_name_the_version_that_it_expects(server, name):
    url = f"/v1/models/{name}"
    stale = server.http.put(f"{url}/aliases/live", json={"version": 1, "expected": 2})
    assert (stale.status_code, live(server, name)) == (409, 3)
    answers = [server.http.post(f"{url}/rollback", json={"expected": 3}) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [200, 409]
    assert server.http.put(f"{url}/aliases/live", json={"version": 9}).status_code == 404


def test_numbers_are_never_used_again(server, name):
    url = f"/v1/models/{name}"
    assert server.http.delete(f"{url}@3").status_code == 409
    assert server.http.delete(url).status_code == 422
    assert server.http.delete(f"{url}@2?all=true").status_code == 422
    assert server.http.delete(f"{url}@2").status_code == 204
    assert server.http.get(f"{url}@2").status_code == 404
    assert versions(server, name) == [1, 3]

    assert server.http.delete(f"{url}?all=true").status_code == 204
    assert server.http.post(f"{url}/score", json={"points": PROBE}).status_code == 404
    assert not list((server.models_dir / name).glob("*.joblib"))
    assert server.train(name, **ROWS)["version"] == 4


def test_lists_are_paged(server, name):
    first = server.http.get(f"/v1/models/{name}/versions?limit=2").json()
    last = server.http.get(f"/v1/models/{name}/versions?after={first['next']}").json()
    items = first["items"] + last["items"]
    assert [(item["version"], item["aliases"]) for item in items] == [
        (1, []),
        (2, []),
        (3, ["live"]),
    ]
    assert last["next"] is None

    names, after = [], {}
    while after is not None:
        page = server.http.get("/v1/models", params={"limit": 1, **after}).json()
        names += [item["name"] for item in page["items"]]
        after = page["next"] and {"after": page["next"]}
    assert name in names
    assert names == [
        item["name"] for item in server.http.get("/v1/models?limit=1000").json()["items"]
    ]


def test_an_imported_export_scores_bit_for_bit(server, geyser):
    export = server.http.get("/v1/models/geyser/export").json()
    imported = server.http.post("/v1/models/imported/import", json=export)
    assert (imported.status_code, imported.json()["promoted"]) == (201, True)
    assert server.score("imported", PROBE) == server.score("geyser", PROBE) | {"model": "imported"}

    server.train("unlike", **ROWS)
    held = server.http.post("/v1/models/unlike/import", json=export).json()
    assert "features differ" in held["held_back"]

    for broken in [[], {}, export | {"format": 99}, export | {"detector": {}}]:
        assert server.http.post("/v1/models/broken/import", json=broken).status_code == 422
    assert server.http.get("/v1/models/broken").status_code == 404


def test_promotions_and_rollbacks_under_load_on_two_workers(start_server):
    server = start_server(workers=2, GMM_KEEP_VERSIONS=2, GMM_TRAINERS=0)
    expected = {}

    def publish(seed):
        export = ModelDocument.of(gmm.Detector.fit(two_blobs(seed=seed), n_components=2), Origin())
        response = server.http.post("/v1/models/busy/import", json=export.model_dump(mode="json"))
        version = response.json()["version"]
        expected[version] = server.score(f"busy@{version}", PROBE)
        return version

    def served_everywhere(version):
        seen = len(responses)
        wait_for(lambda: len(responses) > seen + 20)
        wait_for(lambda: {r.json()["version"] for r in responses[-20:]} == {version})

    publish(0)
    with scoring(server, "busy", PROBE) as responses:
        for seed in range(1, 5):
            served_everywhere(new := publish(seed))
            served_everywhere(server.http.post("/v1/models/busy/rollback").json()["version"])
            server.http.put("/v1/models/busy/aliases/live", json={"version": new})
    assert {response.status_code for response in responses} == {200}
    assert all(response.json() == expected[response.json()["version"]] for response in responses)
    assert versions(server, "busy") == [4, 5]
    assert len(list((server.models_dir / "busy").glob("*.joblib"))) == 2
