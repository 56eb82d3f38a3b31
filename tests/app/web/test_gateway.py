import json

import pytest

from tests.support.server import problem, wait_for


def entries(server, request_id):
    lines = map(json.loads, server.log.splitlines())
    return [entry for entry in lines if entry.get("request_id") == request_id]


def test_a_request_is_logged_under_the_callers_id(server):
    response = server.http.get("/v1/models/absent", headers={"X-Request-ID": "trace-41"})
    assert response.headers["x-request-id"] == "trace-41"
    [entry] = wait_for(lambda: entries(server, "trace-41"))
    assert (entry["method"], entry["path"], entry["status"]) == ("GET", "/v1/models/absent", 404)


@pytest.mark.parametrize("given", ["", 'a" b', "x" * 129])
def test_an_unusable_id_is_replaced_by_a_unique_one(server, given):
    responses = [server.http.get("/healthz", headers={"X-Request-ID": given}) for _ in range(2)]
    assert len({given, *(response.headers["x-request-id"] for response in responses)}) == 3


def test_a_path_cannot_forge_a_log_line(server):
    response = server.http.get('/nowhere%0A{"level":"error"}')
    [entry] = wait_for(lambda: entries(server, response.headers["x-request-id"]))
    assert entry["path"] == '/nowhere\n{"level":"error"}'


def test_the_most_talkative_log_holds_no_rows_and_no_keys(guarded):
    guarded.score("geyser", [[3.14159265, 79]])
    guarded.http.get("/v1/models?key=misplaced", headers={"Authorization": "Bearer mistyped"})
    for route in ("train", "score"):
        last = guarded.http.post(
            f"/v1/models/geyser/{route}", json={"points": [[1, 2], [3, "private"], [4]]}
        )
    wait_for(lambda: entries(guarded, last.headers["x-request-id"]))
    for secret in ("3.14159265", "private", "misplaced", "mistyped", "full-new", "score-only"):
        assert secret not in guarded.log


def test_the_routers_own_errors_are_problem_documents(server):
    problem(server.http.get("/v1/nowhere"), 404)
    assert "limit" in problem(server.http.get("/v1/models?limit=0"), 422)["detail"]
    wrong_method = server.http.get("/v1/models/geyser/score")
    problem(wrong_method, 405)
    assert wrong_method.headers["allow"] == "POST"
    assert server.http.put("/v1/models/geyser").headers["allow"] == "DELETE, GET"
    assert server.http.post("/v1/jobs/1").headers["allow"] == "DELETE, GET"
