import re
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from app.telemetry.counters import Counters
from app.telemetry.metrics import MAX_MODELS, MAX_VERSIONS, OTHER_MODELS, Metrics, RolloutState
from tests.support.data import two_blobs
from tests.support.server import GMM_SERVE, UVICORN, wait_for


def samples(text):
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.parametrize("command", [GMM_SERVE, UVICORN], ids=["gmm", "uvicorn"])
def test_either_worker_reports_the_totals_of_both(start_server, command, tmp_path, server, geyser):
    pair = start_server(workers=2, command=command, TMPDIR=tmp_path, GMM_TRAINERS=0)
    pair.copy("geyser", server)
    pair.http.post("/v1/models/queued/train?wait=0", json={"points": [1, 2]})
    connections = {}

    def reach_both_workers():
        http = httpx.Client(base_url=pair.url, trust_env=False, verify=False)
        worker = http.get("/healthz").headers["x-request-id"].partition("-")[0]
        if connections.setdefault(worker, http) is not http:
            http.close()
        return len(connections) == 2

    wait_for(reach_both_workers)
    for http in connections.values():
        for points in ([[4.4, 80], [50, 50], [4.4, None]], [[-40, None]]):
            assert http.post("/v1/models/geyser@1/score", json={"points": points}).is_success
    for http in connections.values():
        seen = samples(http.get("/metrics").text)
        http.close()
        labels = ("/v1/models/{ref}/score", "200", "POST")
        assert seen["gmm_requests_total", *labels] == 4
        assert seen["gmm_request_duration_seconds_count", *labels] == 4
        assert seen["gmm_scored_rows_total", "1", "geyser"] == 8
        assert seen["gmm_flagged_rows_total", "1", "geyser"] == 4
        assert seen["gmm_expected_flagged_rows_total", "1", "geyser"] == pytest.approx(0.08)
        assert seen["gmm_missing_cells_total", "1", "geyser"] == 4
        assert seen["gmm_p_value_bucket", "0.01", "1", "geyser"] == 4
        assert seen["gmm_jobs", "queued"] == 1


def test_models_past_the_cap_share_one_series():
    metrics = Metrics(Counters())
    for number in range(MAX_MODELS + 50):
        metrics.count_scores(f"m{number}", np.zeros((1, 2)), np.array([0.5]), 0.01, 1)
    seen = samples(metrics.render({}, []).decode())
    assert sum(name == "gmm_scored_rows_total" for name, *_ in seen) == MAX_MODELS + 1
    assert seen["gmm_scored_rows_total", OTHER_MODELS, "0"] == 50


def test_of_very_many_versions_the_newest_and_the_aliased_are_shown(tmp_path):
    metrics = Metrics(Counters(tmp_path))
    for version in range(1, 3001):
        metrics.count_scores("m", np.zeros((1, 2)), np.array([0.5]), 0.01, version)
    state = RolloutState("m", {"live": 7, "next": 3001}, None, 0)
    seen = samples(metrics.render({}, [state]).decode())
    rows = {int(key[1]): n for key, n in seen.items() if key[0] == "gmm_scored_rows_total"}
    assert rows == {7: 1, 3001: 0} | dict.fromkeys(range(3001 - MAX_VERSIONS, 3001), 1)


def test_a_stale_version_shows_while_newer_ones_are_held_back(server):
    def scrape():
        return samples(server.http.get("/metrics").text)

    server.train("stale", two_blobs(), n_components=2)
    assert scrape()["gmm_flagged_rows_total", "1", "stale"] == 0
    for night in range(3):
        server.train("stale", two_blobs(seed=night) + 100, n_components=2)
    server.score("stale", two_blobs() + 100)
    seen = scrape()
    assert seen["gmm_flagged_rows_total", "1", "stale"] == 400
    assert (seen["gmm_live_version", "stale"], seen["gmm_held_back_versions", "stale"]) == (1, 3)
    assert 0 < seen["gmm_live_age_seconds", "stale"] < 180
    listed = server.http.get("/v1/models/stale/versions").json()["items"]
    assert [bool(version["held_back"]) for version in listed] == [False, True, True, True]
    assert "flags 100%" in server.http.get("/v1/models/stale@4").json()["held_back"]

    server.http.put("/v1/models/stale/aliases/live", json={"version": 4}).raise_for_status()
    seen = scrape()
    assert (seen["gmm_live_version", "stale"], seen["gmm_held_back_versions", "stale"]) == (4, 0)
    assert server.http.get("/v1/models/stale").json()["held_back"] is None


def test_single_rows_and_batches_count_alike():
    p_values = np.array([1e-300, 0.001, 0.01, 0.010001, 0.5, 1])
    together, apart = Metrics(Counters()), Metrics(Counters())
    together.count_scores("m", np.zeros((6, 2)), p_values, 0.01, 1)
    for p_value in p_values:
        apart.count_scores("m", np.zeros((1, 2)), np.array([p_value]), 0.01, 1)
    seen = samples(together.render({}, []).decode())
    assert seen == pytest.approx(samples(apart.render({}, []).decode()))
    assert seen["gmm_p_value_bucket", "0.01", "1", "m"] == 3
    assert seen["gmm_flagged_rows_total", "1", "m"] == 3


def test_callers_cannot_make_up_series(server):
    server.http.request("PROPFIND", "/made-up/path")
    server.http.post("/v1/models/made-up/score", json={"points": [[1]]})
    assert not re.search("made-up|PROPFIND", server.http.get("/metrics").text)


def test_the_alert_rules_use_metrics_that_exist(server, geyser):
    server.score("geyser", [[3.6, 79]])
    exported = {name for name, *_ in samples(server.http.get("/metrics").text)}
    groups = yaml.safe_load((Path(__file__).parents[3] / "deploy/alerts.yml").read_text())["groups"]
    used = set(re.findall(r"gmm_\w+", " ".join(r["expr"] for g in groups for r in g["rules"])))
    assert used
    assert used <= exported
