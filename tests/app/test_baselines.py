"""A fleet's baselines by time and by host, through every interface of a real service."""

import shutil

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gmm
from app.cli.commands import cli
from gmm_client import Client
from tests.support.cluster import Cluster
from tests.support.data import DATA
from tests.support.fleet import usual_load
from tests.support.series import customers, office
from tests.support.server import Server

CONTEXT = {"time_column": "at", "timezone": "Europe/Paris", "entity_column": "host"}
OPTIONS = CONTEXT | {"label_column": "bad", "direction": "up", "contamination": "auto"}
USUAL = {"load": 80, "at": "2026-04-07T06:00", "host": "web-1"}  # at the day's peak


def fleet(start, days, hosts=range(8), seed=0):
    """Hourly rows in local time. Host k is at 50 + 10k, and 2% of the rows are far above that."""
    times = pd.date_range(start, periods=24 * days, freq="h", tz="Europe/Paris").tz_localize(None)
    at, k, rng = times.repeat(len(hosts)), np.tile(hosts, len(times)), np.random.default_rng(seed)
    bad = rng.random(len(at)) < 0.02
    load = rng.normal(usual_load(50 + 10 * k, at.hour.to_numpy())) + 12 * bad
    return pd.DataFrame({"at": at, "host": [f"web-{x}" for x in k], "load": load, "bad": bad})


PAST, LATER = fleet("2026-03-16", 21), fleet("2026-04-06", 7, seed=1)  # the clocks change in PAST
NORMAL = LATER[~LATER.bad]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("fleet")
    PAST.to_csv(root / "past.csv", index=False)
    PAST.to_parquet(root / "past.parquet")
    PAST.to_json(root / "past.jsonl", orient="records", lines=True, date_format="iso")
    (root / "parts").mkdir()
    PAST[:2000].to_csv(root / "parts/0.csv", index=False)
    PAST[2000:].to_parquet(root / "parts/1.parquet")
    return root


@pytest.fixture(scope="module")
def service(root):
    shutil.copytree(DATA / "store-0.1/store", root / "service/models")
    with Server(root / "service", GMM_DATA_ROOTS=root) as running:
        yield running


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        client.train("fleet", PAST, **OPTIONS)
        yield client


def assert_as_fleet(client, scores):
    np.testing.assert_allclose(scores.p_value, client.score("fleet", LATER).p_value, atol=1e-6)


@pytest.mark.parametrize("file", ["past.csv", "past.parquet", "past.jsonl"])
def test_every_format_gives_the_same_model(client, root, file):
    assert client.train("formats", root / file, **OPTIONS)["promoted"]
    assert_as_fleet(client, client.score("formats", LATER))


def test_sources_and_dask_give_the_same_model(client, root, start_server, tmp_path):
    client.train("parts", source="parts", **OPTIONS)
    assert_as_fleet(client, client.score("parts", LATER))
    assert_as_fleet(client, gmm.Detector.fit(dd.from_pandas(PAST, 3), **OPTIONS).score(LATER))
    with Cluster(tmp_path, n_workers=1) as cluster:
        server = start_server(GMM_DATA_ROOTS=root, GMM_DASK_SCHEDULER=cluster.address)
        with Client(server.url) as other:
            other.train("parts", source="parts", **OPTIONS)
            assert_as_fleet(client, other.score("parts", LATER))


def test_a_preview_names_the_option_for_unused_context(client):
    assert "set time_column to 'when'" in str(client.preview("hint", office())["warnings"])
    rows = customers(range(300), 10)
    assert "set entity_column to 'who'" in str(client.preview("hint", rows)["warnings"])


def test_each_row_of_a_mixed_batch_is_judged_in_its_context(client):
    changes = [{}, {"load": 90}, {"load": 70}, {"host": "new"}, {"at": None}, {"load": None}]
    scores = client.score("fleet", [USUAL | x for x in changes], explain="flagged")
    assert np.flatnonzero(scores.is_anomaly).tolist() == [1, 5]
    assert np.flatnonzero(scores.pooled).tolist() == [3]
    assert scores.explanation[0] == []
    assert scores.explanation[1][0]["expected"] == pytest.approx(80, abs=0.5)
    assert client.score("fleet", USUAL).p_value == pytest.approx(scores.p_value[0])


def test_analysis_goes_by_context(client):
    [filled] = client.impute("fleet", USUAL | {"load": None})["points"]
    assert filled == [pytest.approx(80, abs=0.5), "2026-04-07T04:00:00Z", "web-1"]
    drawn = client.sample("fleet", 1000, seed=0)["points"]
    assert client.score("fleet", drawn).is_anomaly.mean() < 0.03
    assert not client.drift("fleet", NORMAL)["drifted"]
    assert client.drift("fleet", NORMAL.assign(load=NORMAL.load + 2))["drifted"]
    report = client.evaluate("fleet", LATER, label_column="bad", false_alarm_rates=[0.01])
    assert report["rates"][0]["recall"] == 1
    assert 0.003 < report["rates"][0]["false_alarms"] < 0.02


@pytest.mark.parametrize(
    "options", [{"features": ["load"]}, OPTIONS | {"timezone": "UTC"}, OPTIONS | {"na_values": [0]}]
)
def test_compared_versions_read_the_rows_as_they_do_to_score(client, options):
    other = f"other@{client.train('other', PAST, **options)['model']['version']}"
    rows = LATER.assign(load=LATER.load * (LATER.index > 9))
    ours, theirs = (client.score(ref, rows).is_anomaly for ref in ("fleet", other))
    differing = np.flatnonzero(ours != theirs).tolist()
    assert client.compare("fleet", other, rows)["differing_rows"] == differing
    unnamed = rows[["load", "at", "host"]].astype({"at": str}).to_numpy()
    assert client.compare(other, "fleet", unnamed)["differing_rows"] == differing


def test_an_export_scores_alike_and_learns_a_new_host(client, service):
    document = service.http.get("/v1/models/fleet/export").content
    service.http.post("/v1/models/grown/import", content=document).raise_for_status()
    assert_as_fleet(client, client.score("grown", LATER))
    assert client.update("grown", fleet("2026-04-06", 7, [30]))["promoted"]
    scores = client.score("grown", [USUAL, USUAL | {"host": "web-30", "load": 370}])
    assert not (scores.pooled | scores.is_anomaly).any()
    assert "flags" in client.update("grown", NORMAL.assign(load=NORMAL.load + 9))["held_back"]


def test_retraining_goes_live_and_warns_of_lost_hosts(client):
    client.train("nightly", PAST, **OPTIONS)
    job = client.train("nightly", fleet("2026-03-17", 21, range(1, 10), seed=2), **OPTIONS)
    assert (job["promoted"], job["warnings"]) == (True, [])
    job = client.train("nightly", PAST.assign(host=PAST.host + ".prod"), **OPTIONS)
    assert "lacks 9 of the live version's 9 values of host" in job["warnings"][0]


@pytest.mark.parametrize(("datatype", "at"), [("BYTES", USUAL["at"]), ("INT64", 1775534400)])
def test_tensors_carry_times_and_hosts(client, service, datatype, at):
    columns = [("load", "FP64", 90), ("at", datatype, at), ("host", "BYTES", "web-1")]
    inputs = [{"name": n, "datatype": t, "shape": [1], "data": [x]} for n, t, x in columns]
    answer = service.http.post("/v2/models/fleet/infer", json={"inputs": inputs}).json()
    outputs = {tensor["name"]: tensor["data"] for tensor in answer["outputs"]}
    assert outputs["log_density"] == client.score("fleet", USUAL | {"load": 90}).log_density
    assert (outputs["is_anomaly"], outputs["pooled"]) == ([True], [False])


def test_the_command_line_trains_and_explains(client, service, root):
    def run(*arguments):
        return CliRunner().invoke(cli, arguments, env={"GMM_URL": service.url}).stdout

    file = str(root / "past.csv")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    assert "the time of day explains" in run("train", "typed", file, *flags)
    assert_as_fleet(client, client.score("typed", LATER))
    assert "unlike any training row" in run("score", "typed", file, "--explain", "flagged")


def test_the_page_finds_a_host_as_scoring_does_and_shows_an_old_model(client, service):
    assert "<small>web-1</small>" in service.http.get("/models/fleet?entity=WEB-1").text
    assert "did not see new" in service.http.get("/models/fleet?entity=new").text
    for path in ("fleet/versions/1/cycle.svg?x=0", "geyser", "geyser/versions/2/boundary.svg"):
        assert service.http.get(f"/models/{path}").status_code == 200
