import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from app.service import Service
from app.settings import Settings
from app.usecases.job_requests import JobRequest
from tests.support.data import two_blobs
from tests.support.jobs import (
    ENDLESS,
    ROWS,
    ended,
    job,
    running,
    submit,
    trainer_paused,
    trainers,
    versions,
)
from tests.support.server import wait_for


def uploads(server):
    """Those of jobs. What the pages keep for an hour is there too, on a server that tests share."""
    files = (server.models_dir / "_incoming").iterdir()
    return [file for file in files if not file.name.startswith("page-")]


def test_twenty_concurrent_trains_get_twenty_versions(server):
    with ThreadPoolExecutor(20) as pool:
        jobs = list(pool.map(lambda _: server.train("crowd", **ROWS), range(20)))
    assert sorted(job["model"]["version"] for job in jobs) == list(range(1, 21))
    assert server.score("crowd", [0, 0])["version"] == 20
    assert uploads(server) == []


def test_one_low_priority_trainer_runs_job_after_job(server):
    server.train("warm", **ROWS)
    (trainer,) = trainers(server)
    server.train("warm", **ROWS)
    assert trainers(server) == [trainer]
    assert trainer.nice() > server.processes()[0].nice()


def test_a_job_reports_progress_and_can_be_cancelled(server):
    first, second = submit(server, "endless", ENDLESS), submit(server, "endless")
    wait_for(lambda: job(server, first)["progress"]["iteration"])
    assert job(server, first)["progress"]["log_likelihood"] < 0
    assert job(server, second)["status"] == "queued"
    trainer = trainers(server)

    for id in (second, first, first):
        assert server.http.delete(f"/v1/jobs/{id}").json()["status"] == "cancelled"
    assert uploads(server) == []
    done = server.train("endless", **ROWS)
    assert versions(server, "endless") == [1]
    assert trainers(server) == trainer
    assert server.http.delete(f"/v1/jobs/{done['id']}").status_code == 409


def test_a_crowd_of_waiting_callers_polls_seldom(tmp_path):
    async def crowd(id):
        return await asyncio.gather(*(service.jobs.wait(id, 1) for _ in range(100)))

    def count(connection, cursor, statement, *_):
        polls.append("FROM gmm_jobs" in statement)

    with Service(Settings(models_dir=str(tmp_path), trainers=0)) as service:
        with service.jobs.spool("idle") as body:
            id, polls = service.jobs.submit(JobRequest(kind="train", ref="idle"), body).id, []
        with service.store.database.read() as connection:
            sa.event.listen(connection.engine, "before_cursor_execute", count)
        assert {job.status for job in asyncio.run(crowd(id))} == {"queued"}
    assert 200 <= sum(polls) < 450  # each caller's first look, its last, and its answer


def test_a_job_whose_trainer_dies_is_run_again(server):
    with trainer_paused(server) as trainer:
        id = submit(server, "phoenix")
        running(server, id)
        trainer.kill()
    done = ended(server, id)
    assert (done["status"], done["attempts"], done["version"]) == ("succeeded", 2, 1)


def test_a_retry_with_the_same_key_gets_the_same_job(server):
    key = {"Idempotency-Key": "nightly"}
    with ThreadPoolExecutor(5) as pool:
        (id,) = set(pool.map(lambda _: submit(server, "once", headers=key), range(5)))
    assert ended(server, id)["version"] == 1
    assert submit(server, "once", headers=key) == id
    assert versions(server, "once") == [1]

    other = server.http.post("/v1/models/once/train", json=ROWS | {"seed": 1}, headers=key)
    assert other.status_code == 422
    assert "Idempotency-Key" in other.json()["detail"]
    assert ended(server, submit(server, "another", headers=key))["name"] == "another"


def test_deleting_a_model_cancels_its_jobs(server):
    server.train("doomed", **ROWS)
    with trainer_paused(server):
        id = submit(server, "doomed")
        server.http.delete("/v1/models/doomed?all=true").raise_for_status()
    assert ended(server, id)["status"] == "cancelled"
    assert server.http.get("/v1/models/doomed").status_code == 404


def test_rows_that_cannot_be_fitted_fail_their_job_alone(server):
    response = server.http.post("/v1/models/bad/train", json={"points": [[1, 2], [3]]})
    assert (response.status_code, response.json()["row"]) == (422, 1)
    assert server.http.get("/v1/models/bad").status_code == 404
    assert uploads(server) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_component": 2}, "n_component: unknown option"),
        ({"n_components": 10**6}, "GMM_MAX_COMPONENTS"),
        ({"n_init": 10**9}, "GMM_MAX_ITERATIONS"),
        ({"promote": "perhaps"}, "promote"),
    ],
)
@pytest.mark.parametrize("place", ["query", "body"])
def test_bad_options_are_refused_without_queueing(server, options, cause, place):
    body, query = (options, {}) if place == "body" else ({}, options)
    response = server.http.post(
        "/v1/models/refused/train", json={"points": [1, 2, 3]} | body, params=query
    )
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert server.http.get("/v1/jobs?name=refused").json()["items"] == []


def test_a_model_with_too_many_parameters_is_refused(server):
    body = {"points": two_blobs(5, 500).tolist(), "n_components": 50}
    response = server.http.post("/v1/models/huge/train", json=body)
    assert response.status_code == 422
    assert "GMM_MAX_PARAMETERS" in response.json()["detail"]


def test_a_dry_run_makes_no_version(server):
    response = server.http.post("/v1/models/dry/train", json=ROWS | {"dry_run": True})
    assert (response.status_code, response.json()["features"]) == (200, ["x0", "x1"])
    assert server.http.get("/v1/models/dry").status_code == 404


def test_jobs_are_listed_newest_first(server):
    ids = [server.train("listed", **ROWS)["id"] for _ in range(3)]
    query = {"name": "listed", "status": "succeeded", "limit": 2}
    first = server.http.get("/v1/jobs", params=query).json()
    last = server.http.get("/v1/jobs", params=query | {"after": first["next"]}).json()
    assert [item["id"] for item in first["items"] + last["items"]] == ids[::-1]
    assert last["next"] is None
    assert server.http.get("/v1/jobs/no-such-job").status_code == 404
