"""Many small models: training them, serving them after a cold restart, and moving an alias."""

import argparse
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks.load import print_header, print_row
from benchmarks.operations import megabytes, seconds_to_ready
from tests.support.data import two_blobs
from tests.support.server import Server

CLIENTS = 16
PROBE = json.dumps({"points": [[0.5, 7.5]]})


def score_all(server, names):
    """Each model's answer, and how long each took."""

    def score(share):
        answers = {}
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            for name in share:
                started = time.perf_counter()
                connection.request("POST", f"/v1/models/{name}/score", PROBE)
                response = connection.getresponse()
                answers[name] = response.read(), time.perf_counter() - started
                assert response.status == 200, answers[name]
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = pool.map(score, [names[first::CLIENTS] for first in range(CLIENTS)])
        bodies, delays = zip(
            *(answer for share in shares for answer in share.values()), strict=True
        )
    return bodies, np.array(delays)


def measure(server, count):
    names, seeds = [f"model-{n}" for n in range(count)], np.random.default_rng().spawn(count)
    server.train("first", two_blobs())  # waits for the trainer to start
    started = time.perf_counter()
    for name, seed in zip(names, seeds, strict=True):
        server.train(name, two_blobs(50, seed=seed), n_components=2)
    each = (time.perf_counter() - started) / count
    print_row(f"Training call, 100 × 2, mean of {count:,} models", f"{1000 * each:.0f} ms", "")
    before, _ = score_all(server, names)

    server.kill()
    print_row("Cold restart to ready", f"{seconds_to_ready(server):.1f} s", "3 s")
    for state in ("cold", "loaded"):
        after, delays = score_all(server, names)
        assert after == before
        median, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
        label = f"One point from each model, {state}, {CLIENTS} clients: median, p99"
        print_row(label, f"{median:.1f} ms, {p99:.1f} ms", "the same scores")
    print_row("Memory of the worker with all loaded", f"{megabytes(server):.0f} MB", "250 MB")

    server.stop()
    for file in Path(server.models_dir).glob("_catalogue.db*"):
        file.unlink()
    print_row("Restart that rebuilds a lost catalogue", f"{seconds_to_ready(server):.1f} s", "")
    assert score_all(server, names)[0] == before


def seconds_to_spread(server, other):
    """From each answer of `server` that moves `live` until `other` serves that version."""
    for seed in (1, 2):
        server.train("moved", two_blobs(seed=seed), n_components=2)
    for version in [1, 2] * 25:
        time.sleep(random.uniform(0, 0.2))
        server.http.put("/v1/models/moved/aliases/live", json={"version": version})
        started = time.perf_counter()
        while other.score("moved", [0, 0])["version"] != version:
            time.sleep(0.002)
        yield time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    count = parser.parse_args().models
    print_header("Measure", "Ours", "Target")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        measure(server, count)
        with Server(Path(folder, "other"), GMM_MODELS_DIR=server.models_dir) as other:
            slowest = max(seconds_to_spread(server, other))
        print_row("A promotion reaches another worker, slowest of 50", f"{slowest:.2f} s", "1 s")


if __name__ == "__main__":
    main()
