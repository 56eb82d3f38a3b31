"""Replicas that share PostgreSQL and S3."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from app.service import Service
from app.settings import Settings
from tests.support.data import two_blobs
from tests.support.jobs import ROWS, ended, running, submit, trainer_paused, versions
from tests.support.load import scoring
from tests.support.server import GMM_SERVE, Server, wait_for

PROBE = two_blobs(3, seed=99).tolist()


@pytest.fixture(scope="module")
def shared(postgres, s3):
    return s3.environment | {
        "GMM_DATABASE_URL": postgres.new_database(),
        "GMM_MODELS_DIR": "s3://models/prefix",
        "GMM_JOB_LEASE": 3,
    }


@pytest.fixture(scope="module")
def training(tmp_path_factory, shared):
    with Server(tmp_path_factory.mktemp("training"), **shared) as replica:
        yield replica


@pytest.fixture(scope="module")
def replica(tmp_path_factory, shared):
    with Server(tmp_path_factory.mktemp("replica"), GMM_TRAINERS=0, **shared) as replica:
        yield replica


@contextmanager
def down(backend):
    backend.stop()
    try:
        yield
    finally:
        backend.start()


def score_status(server, ref):
    return server.http.post(f"/v1/models/{ref}/score", json={"points": PROBE}).status_code


def test_what_one_replica_trains_the_other_scores(training, replica):
    training.train("shared", **ROWS)
    assert replica.score("shared", PROBE) == training.score("shared", PROBE)
    replica.train("shared", two_blobs(seed=1), n_components=2)
    wait_for(lambda: training.score("shared", PROBE) == replica.score("shared@2", PROBE))
    training.http.delete("/v1/models/shared?all=true").raise_for_status()
    wait_for(lambda: score_status(replica, "shared") == 404)


def test_scoring_goes_on_without_the_database(training, replica, postgres):
    replica.train("steady", **ROWS)
    with scoring(replica, "steady", PROBE) as responses:
        with down(postgres):
            assert score_status(replica, "unknown") == 503
            assert replica.http.post("/v1/models/steady/train", json=ROWS).status_code == 503
            assert replica.http.get("/readyz").is_success
            seen = len(responses)
            wait_for(lambda: len(responses) > seen + 200)
        wait_for(lambda: score_status(replica, "unknown") == 404)
        assert replica.train("steady", **ROWS)["version"] == 2
    assert {response.status_code for response in responses} == {200}


def test_scoring_goes_on_without_the_store(training, replica, s3):
    replica.train("loaded", **ROWS)
    training.train("cold", **ROWS)
    with down(s3):
        assert (score_status(replica, "loaded"), score_status(replica, "cold")) == (200, 503)
        assert replica.http.post("/v1/models/cold/train", json=ROWS).status_code == 503
    assert score_status(replica, "cold") == 200


def test_frozen_dependencies_hold_up_no_caller_no_scrape_and_no_exit(
    training, replica, start_server, shared, postgres, s3
):
    replica.train("warm", **ROWS)
    training.train("unloaded", **ROWS)
    leaving = start_server(**shared)
    wait_for(lambda: replica.http.get("/metrics").text.count('model="unloaded"'))
    calls = [("GET", "/v1/jobs"), ("POST", "/v1/models/warm/rollback")] * 40
    calls += [("POST", "/v1/models/unloaded/sample")] * 20

    with postgres.frozen(), s3.frozen(), ThreadPoolExecutor(len(calls)) as pool:
        started = time.monotonic()
        leaving.process.terminate()
        responses = pool.map(lambda call: replica.http.request(*call), calls)
        assert "gmm_catalogue_up 0" in replica.http.get("/metrics").text
        assert score_status(replica, "warm") == 200
        assert {response.status_code for response in responses} == {503}
        assert leaving.process.wait() == 0
        assert time.monotonic() < started + 12
    wait_for(lambda: score_status(replica, "unloaded") == 200)
    wait_for(lambda: all(x.http.get("/v1/jobs").is_success for x in (training, replica)))


def test_a_lost_database_is_rebuilt_from_the_bucket(training, shared, monkeypatch, tmp_path):
    training.train("kept", **ROWS)
    training.train("kept", **ROWS, promote=False)
    for name, value in shared.items():
        monkeypatch.setenv(name, str(value))
    with Service(Settings(database_url=f"sqlite:///{tmp_path}/new.db", trainers=0)) as rebuilt:
        scores = rebuilt.registry.load("kept").detector.score(PROBE)
        assert scores.log_density.tolist() == training.score("kept@1", PROBE)["log_density"]
        listed = rebuilt.versions.list_versions("kept").items
        assert [(item.version, item.aliases) for item in listed] == [(1, ["live"]), (2, [])]


def test_a_worker_takes_over_from_a_replica_that_dies(training, replica):
    """This ends the training replica, so it comes last."""
    with trainer_paused(training):
        id = submit(training, "orphan")
        running(replica, id)
        training.kill()
    with subprocess.Popen([GMM_SERVE[0], "worker"], env=replica.environment) as worker:
        try:
            done = ended(replica, id)
        finally:
            worker.terminate()
    assert (done["status"], done["attempts"]) == ("succeeded", 2)
    assert versions(replica, "orphan") == [1]
    assert worker.returncode == 0
