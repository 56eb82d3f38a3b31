from tests.support.data import two_blobs
from tests.support.server import problem


def test_a_models_life(server):
    http, base = server.http, "/v1/models/life"
    for seed in range(3):
        server.train("life", two_blobs(seed=seed), n_components=2)
    first = http.get(f"{base}/versions?limit=2").json()
    rest = http.get(f"{base}/versions", params={"after": first["next"]}).json()
    assert [item["version"] for item in first["items"] + rest["items"]] == [1, 2, 3]
    assert "life" in [item["name"] for item in http.get("/v1/models?limit=1000").json()["items"]]

    assert http.put(f"{base}/aliases/old", content='{"version": 1}').status_code == 200
    problem(http.put(f"{base}/aliases/old", json={"version": 2, "expected": 3}), 409)
    assert server.score("life@old", [[0, 0]])["version"] == 1
    assert http.post(f"{base}/rollback").json()["version"] == 2
    assert server.score("life", [[0, 0]])["version"] == 2
    assert http.get(f"{base}/history").json()["items"][0]["version"] == 2

    problem(http.delete(f"{base}@1"), 409)
    assert http.delete(f"{base}/aliases/old").status_code == 204
    problem(http.delete(f"{base}@1?dry_run=true"), 422)
    assert http.delete(f"{base}@1").status_code == 204
    assert http.delete(base).is_client_error
    assert http.delete(f"{base}?all=true").status_code == 204
    problem(http.get(base), 404)


def test_an_imported_export_scores_the_same(server, geyser):
    document = server.http.get("/v1/models/geyser/export").content
    assert server.http.post("/v1/models/reimported/import", content=document).status_code == 201
    held = server.http.post("/v1/models/reimported/import?promote=false", content=document)
    assert held.json()["promoted"] is False
    expected = server.score("geyser", [[3.6, 79], [1, 99]])
    assert server.score("reimported", [[3.6, 79], [1, 99]]) == expected | {"model": "reimported"}
    problem(server.http.post("/v1/models/reimported/import", json={"format": 1}), 422)
    problem(server.http.post("/v1/models/reimported/import?promot=false", content=document), 422)
