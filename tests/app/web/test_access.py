import re

import httpx
import pytest

from app.errors import ForbiddenError
from app.settings import Settings
from app.web.access import HEALTH_PATHS, Access
from tests.support.server import problem

POINT = {"points": [[3.6, 79]]}
SCORE = "/v1/models/geyser/score"


def call(server, method, path, key=None, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, verify=False) as http:
        return http.request(method, path, **options)


def operations(server):
    for template, methods in server.http.get("/openapi.json").json()["paths"].items():
        path = re.sub(r"{(ref|name)}", "geyser", template)
        yield from ((method.upper(), re.sub(r"{\w+}", "1", path)) for method in methods)


def test_every_route_but_health_needs_a_key(guarded):
    others = [("GET", path) for path in ("/", "/docs", "/openapi.json", "/nowhere")]
    for method, path in [*operations(guarded), *others]:
        for key in (None, "wrong", "full-ne", "full-new,full-old"):
            status = call(guarded, method, path, key).status_code
            assert status == (200 if path in HEALTH_PATHS else 401), (method, path, key)


def test_a_browser_is_asked_for_the_key_as_its_password(guarded):
    refused = call(guarded, "GET", "/v1/models")
    assert "Bearer" in problem(refused, 401)["detail"]
    assert refused.headers["www-authenticate"].startswith("Basic")
    assert call(guarded, "GET", "/v1/models", auth=("anyone", "full-new")).status_code == 200
    assert call(guarded, "GET", "/v1/models", auth=("full-new", "")).status_code == 401


@pytest.mark.parametrize("value", [b"Basic !!", b"Basic", b"Bearer", b"Bearer \xff", b"full-new"])
def test_malformed_credentials_are_wrong_ones(guarded, value):
    problem(call(guarded, "GET", "/v1/models", headers={b"Authorization": value}), 401)


@pytest.mark.parametrize("key", ["full-new", "full-old", "score-only"])
def test_each_listed_key_scores(guarded, key):
    assert call(guarded, "POST", SCORE, key, json=POINT).json()["is_anomaly"] == [False]


def test_the_score_key_only_scores_and_reads_features(guarded):
    allowed = {
        (method, path)
        for method, path in operations(guarded)
        if call(guarded, method, path, "score-only").status_code != 403
    }
    in_v1 = {(method, path) for method, path in allowed if not path.startswith("/v2")}
    probes = {("GET", "/healthz"), ("GET", "/readyz")}
    assert in_v1 == {("POST", SCORE), ("GET", "/v1/models/geyser"), *probes}
    assert ("POST", "/v2/models/geyser/versions/1/infer") in allowed
    seen = call(guarded, "GET", "/v1/models/geyser", "score-only").json()
    assert seen == {"name": "geyser", "version": 1, "features": ["eruptions", "waiting"]}
    problem(call(guarded, "GET", "/v1/models/geyser%2Fexport", "score-only"), 403)


@pytest.mark.parametrize("origin", ["https://elsewhere.example", "null", "http://127.0.0.1:1"])
def test_writes_from_another_origin_are_refused(guarded, origin):
    response = guarded.http.delete("/v1/models/geyser?all=true", headers={"Origin": origin})
    assert "origin" in problem(response, 403)["detail"]


def test_writes_from_the_services_own_pages_pass(guarded):
    behind_a_proxy = {"Origin": "https://gmm.example", "Sec-Fetch-Site": "same-origin"}
    for headers in ({"Origin": guarded.url}, behind_a_proxy):
        assert guarded.http.post(SCORE, json=POINT, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://elsewhere.example"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Host": "localhost"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 proxy"},
    ],
    ids=str,
)
def test_without_a_key_only_direct_local_requests_are_served(server, geyser, headers):
    problem(server.http.get("/v1/models", headers=headers), 403)
    problem(server.http.post(SCORE, json=POINT, headers=headers), 403)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:80", "[::1]"]
)
def test_without_a_key_every_name_of_loopback_is_served(server, host):
    assert server.http.get("/v1/models", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("client", [("192.0.2.7", 1), ("::ffff:192.0.2.7", 1), None])
def test_without_a_key_a_remote_caller_cannot_claim_to_be_local(client):
    access = Access(Settings(api_key=(), score_key=()))
    with pytest.raises(ForbiddenError, match="GMM_API_KEY"):
        access.check({"client": client}, {b"host": b"localhost"})
