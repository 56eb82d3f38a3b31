"""Restarts, crashes and a full disk. `make chaos` runs many more rounds of kill -9."""

import os
import random
import subprocess
import threading
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from app.jobs import runner
from app.service import Service
from app.settings import Settings
from app.usecases.job_requests import JobRequest
from tests.support.backends import lacking
from tests.support.data import two_blobs
from tests.support.jobs import (
    ENDLESS,
    ROWS,
    ended,
    is_gone,
    job,
    running,
    submit,
    trainer_paused,
    trainers,
    versions,
)
from tests.support.server import UVICORN, wait_for

PROBE = two_blobs(5, seed=99)
KILL_ROUNDS = int(os.environ.get("KILL_ROUNDS", 3))


def test_jobs_outlive_a_restart_and_trainers_do_not(start_server):
    server = start_server(command=UVICORN, GMM_JOB_TIMEOUT=3, GMM_MAX_QUEUED_JOBS=1)
    with trainer_paused(server) as trainer:
        first = submit(server, "kept")
        running(server, first)
        second = submit(server, "slow", ENDLESS)
        full = server.http.post("/v1/models/kept/train", json=ROWS)
        assert (full.status_code, full.headers["Retry-After"]) == (429, "5")
        server.process.terminate()
        server.process.wait()
        assert is_gone(trainer)
    server.kill()

    server.start()
    assert ended(server, first)["attempts"] == 1
    assert versions(server, "kept") == [1]
    assert "time limit of 3 s" in ended(server, second)["error"]["detail"]

    busy = submit(server, "slow", ENDLESS)
    wait_for(lambda: job(server, busy)["progress"]["stage"])
    (trainer,) = trainers(server)
    server.process.kill()
    wait_for(lambda: is_gone(trainer))


def test_a_trainer_that_never_starts_hangs_no_job(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "START_SECONDS", 0)
    others = set(psutil.Process().children())
    with Service(Settings(models_dir=str(tmp_path), job_timeout=0.1)) as service:
        (trainer,) = set(psutil.Process().children()) - others
        trainer.suspend()
        with service.jobs.spool("stuck") as body:
            id = service.jobs.submit(JobRequest(kind="train", ref="stuck"), body).id
        assert "time limit" in wait_for(lambda: service.jobs.get(id).error).detail
        assert is_gone(trainer)


def train_until_killed(server, acknowledged, trained):
    with suppress(httpx.TransportError), httpx.Client(base_url=server.url, trust_env=False) as http:
        while True:
            body = {"points": two_blobs(30, seed=len(acknowledged)).tolist(), "n_components": 2}
            response = http.post("/v1/models/chaos/train?wait=100", json=body, timeout=120)
            done = response.raise_for_status().json()
            acknowledged[done["version"]] = None
            score = http.post(
                f"/v1/models/chaos@{done['version']}/score", json={"points": PROBE.tolist()}
            )
            acknowledged[done["version"]] = score.raise_for_status().json()
            trained.set()


@pytest.mark.timeout(120 + 30 * KILL_ROUNDS)
def test_kill_9_at_random_moments_loses_nothing(start_server):
    server, rng, acknowledged = start_server(GMM_JOB_LEASE=2), random.Random(0), {}
    for _ in range(KILL_ROUNDS):
        trained = threading.Event()
        # Two callers, so that the trainer always has a job in hand.
        callers = [
            threading.Thread(target=train_until_killed, args=(server, acknowledged, trained))
            for _ in range(2)
        ]
        for caller in callers:
            caller.start()
        assert trained.wait(120)
        time.sleep(rng.uniform(0, 0.3))
        server.kill()
        for caller in callers:
            caller.join()
        server.start()

    jobs, after = [], {}
    while after is not None:
        page = server.http.get("/v1/jobs", params=after).json()
        jobs += [ended(server, item["id"]) for item in page["items"]]
        after = page["next"] and {"after": page["next"]}
    assert {job["status"] for job in jobs} == {"succeeded"}
    published = sorted(job["version"] for job in jobs)
    assert len(set(published)) == len(published)
    assert versions(server, "chaos") == published[:1000]
    assert set(acknowledged) <= set(published)
    for version in published:
        scores = server.score(f"chaos@{version}", PROBE)
        assert acknowledged.get(version) in (scores, None)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    except (OSError, subprocess.CalledProcessError):
        lacking("a full disk needs permission to mount a small file system")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_fails_training_and_nothing_else(small_disk, start_server):
    server = start_server(GMM_MODELS_DIR=small_disk / "models")
    server.train("full", **ROWS)
    server.train("full", two_blobs(seed=1), n_components=2)
    before = server.score("full", PROBE)

    with trainer_paused(server):
        caught = submit(server, "full")
        running(server, caught)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(2**23))
    refused = server.http.post("/v1/models/full/train", json=ROWS)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    assert "disk is full" in ended(server, caught)["error"]["detail"]
    assert versions(server, "full") == [1, 2]

    server.kill()
    server.start()
    assert server.score("full", PROBE) == before
    assert server.http.delete("/v1/models/full@1").status_code == 204

    (small_disk / "filler").unlink()
    assert server.train("full", **ROWS)["promoted"]
