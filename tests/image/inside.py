"""Runs inside the image, and starts it as an engine would: by its own entry point and check."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

HERE = Path(__file__).parent
CONFIG = json.loads((HERE / "image.json").read_text())["Docker"]["config"]
START = CONFIG["Entrypoint"] + CONFIG["Cmd"]
URL, KEY = "http://127.0.0.1:8000", "proof"


def is_healthy():
    return subprocess.run(CONFIG["Healthcheck"]["Test"][1:], capture_output=True).returncode == 0


@contextmanager
def serving(**environment):
    started = time.monotonic()
    with subprocess.Popen(START, env=os.environ | environment | {"GMM_API_KEY": KEY}) as server:
        try:
            while not is_healthy():
                assert server.poll() is None, "the service exited"
                assert time.monotonic() < started + 180, "the service never became healthy"
                time.sleep(0.2)
            print(f"Healthy after {time.monotonic() - started:.1f} s", flush=True)
            with httpx.Client(base_url=URL, auth=("", KEY), timeout=120, trust_env=False) as http:
                yield http
        finally:
            server.terminate()
    assert server.returncode == 0


def score(http):
    points = {"points": [[3.6, 79], [1.8, 95]]}
    return http.post("/v1/models/geyser/score", json=points).raise_for_status().json()


def kernels(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*.nb?")}


assert os.getuid() != 0
assert set(CONFIG["Volumes"]) == {"/data", "/tmp"}
assert not is_healthy()

keyless = subprocess.run(START, capture_output=True, text=True, timeout=120)
assert keyless.returncode != 0
assert "GMM_API_KEY" in keyless.stderr, keyless.stderr

with serving() as http:
    assert http.get("/v1/models", auth=None).status_code == 401
    rows, csv = (HERE / "faithful.csv").read_bytes(), {"Content-Type": "text/csv"}
    job = http.post("/v1/models/geyser/train?wait=100", content=rows, headers=csv)
    assert job.status_code == 201, job.text
    before = score(http)
    assert before["is_anomaly"] == [False, True]

with serving() as http:
    assert score(http) == before
    assert "<svg" in http.get("/models/geyser/versions/1/boundary.svg").text

built = kernels("/opt/gmm/kernels")
assert built
assert kernels(os.environ["NUMBA_CACHE_DIR"]) == built, "the kernels were compiled again"

with serving(NUMBA_CPU_NAME="generic") as http:  # as on another kind of processor
    assert score(http)["is_anomaly"] == [False, True]
assert kernels(os.environ["NUMBA_CACHE_DIR"]).keys() > built.keys(), "nothing new was cached"
