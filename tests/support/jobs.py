"""Ways to hold a job in a known state, on a real server."""

from contextlib import contextmanager, suppress

import psutil

from tests.support.data import two_blobs
from tests.support.server import wait_for

ROWS = {"points": two_blobs().tolist(), "n_components": 2}
ENDLESS = ROWS | {"init": "kmeans", "accelerate": False, "tol": 0, "max_iter": 5_000_000}


def submit(server, name, body=ROWS, *, route="train", headers=None, **query):
    """Post a job without waiting for it, and return its id."""
    path = f"/v1/models/{name}/{route}"
    response = server.http.post(path, json=body, params={"wait": 0, **query}, headers=headers)
    assert response.status_code in (201, 202), response.text
    return response.json()["id"]


def job(server, id):
    return server.http.get(f"/v1/jobs/{id}").json()


def running(server, id):
    wait_for(lambda: job(server, id)["status"] == "running")


def ended(server, id):
    wait_for(lambda: job(server, id)["status"] not in ("queued", "running"), timeout=120)
    return job(server, id)


def versions(server, name):
    page = server.http.get(f"/v1/models/{name}/versions", params={"limit": 1000}).json()
    return [item["version"] for item in page["items"]]


def trainers(server):
    found = []
    for process in server.processes():
        with suppress(psutil.NoSuchProcess):
            found += [process] if "app.jobs.trainer" in process.cmdline() else []
    return found


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def trainer_paused(server):
    """Inside, a job is claimed but gets nowhere."""
    (trainer,) = wait_for(lambda: trainers(server))
    trainer.suspend()
    try:
        yield trainer
    finally:
        with suppress(psutil.NoSuchProcess):
            trainer.resume()
