"""Scoring through each interface, beside FastAPI + ONNX Runtime + orjson or Polars.

Every server has one core, and wrk or the client has another. The service runs with a key,
validation, p-values and metrics. The model has 16 features and 8 full components. The peer
flags by a threshold on that density, so the default detector does more work than it does. It is
sent records and CSV where the service is, and otherwise JSON arrays.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from benchmarks import load
from benchmarks.load import SERVER_CORE, pinned, print_header, print_row
from gmm_client import Client
from tests.support.server import GMM_SERVE, UVICORN, Server

KEY = "benchmark"
PEER_ROUTES = {"arrays": load.as_json, "records": load.as_records, "csv": load.as_csv}


def to_peer(route, points):
    return PEER_ROUTES[route](points)._replace(path=f"/{route}")


def explained(points):
    return load.as_json(points, f"{load.SCORE}?explain=true")


# What is measured, on which server, against which route of the peer, and the least ratio to that
# for one point and for 1,000.
CASES = [
    ("JSON", "gmm serve", load.as_json, "arrays", (2, 2)),
    ("JSON, `uvicorn app.main:app`", "uvicorn", load.as_json, "arrays", (2, 2)),
    ('JSON, `flag_by="density"`', "density", load.as_json, "arrays", (2, 2)),
    ("JSON records", "gmm serve", load.as_records, "records", (1, 2)),
    ("CSV in and out", "gmm serve", load.as_csv, "csv", (1, 2)),
    ("npy in, npz out", "gmm serve", load.as_npy, "arrays", (1, 6)),
    ("Open Inference Protocol, JSON", "gmm serve", load.as_json_tensor, "arrays", (1, 1)),
    ("Open Inference Protocol, binary", "gmm serve", load.as_binary_tensor, "arrays", (1, 6)),
    ("JSON with `explain`", "gmm serve", explained, "arrays", None),
]


def start_servers(stack, folder):
    def start(name, command, **environment):
        server = Server(folder / name, command=pinned(SERVER_CORE, command), **environment)
        return stack.enter_context(server)

    servers = {
        name: start(name, command, GMM_API_KEY=KEY)
        for name, command in [
            ("gmm serve", GMM_SERVE),
            ("uvicorn", UVICORN),
            ("density", GMM_SERVE),
        ]
    }
    model = load.train(servers["gmm serve"])["model"]
    model["threshold"] = load.train(servers["density"], flag_by="density")["model"]["threshold"]
    servers["uvicorn"].copy("bench", servers["gmm serve"])

    lean = [sys.executable, "-m", "uvicorn", "--factory", "--no-access-log", "--no-proxy-headers"]
    lean += ["--no-server-header", "--lifespan=off"]
    parameters = {name: model[name] for name in ("weights", "means", "covariances", "threshold")}
    peer_model = orjson.dumps(parameters).decode()
    servers["peer"] = start("peer", [*lean, "benchmarks.peer_apps:onnx"], PEER_MODEL=peer_model)

    points = load.rows(100)
    ours = servers["gmm serve"].score("bench", points)["log_density"]
    for route in PEER_ROUTES:
        answer = servers["peer"].http.post(f"/{route}", content=to_peer(route, points).body)
        theirs = pd.read_csv(io.BytesIO(answer.content)) if route == "csv" else answer.json()
        np.testing.assert_allclose(ours, theirs["log_density"], rtol=1e-9)
    return servers


def over_http(servers, seconds, rounds, only):
    cases = [case for case in CASES if only in case[0]]
    runs = {name: (servers[server], encode) for name, server, encode, *_ in cases}
    runs |= {route: (servers["peer"], partial(to_peer, route)) for *_, route, _ in cases}
    print_header("Requests/s", "Ours", "Peer", "Ratio", "Target", "CPU µs, ours / peer")
    for size, n_points in enumerate((1, 1000)):
        results = {name: [] for name in runs}
        for _ in range(rounds):  # in turn, so that a slow spell of the machine hits all alike
            for name, (server, encode) in runs.items():
                calls = [encode(load.rows(n_points)) for _ in range(16)]
                results[name].append(load.throughput(server, calls, seconds))
        for name, _, _, route, targets in cases:
            (rate, cpu), (peer, peer_cpu) = max(results[name]), max(results[route])
            print_row(
                f"{name}, n = {n_points:,}",
                f"{rate:,.0f}",
                f"{peer:,.0f}",
                f"{rate / peer:.2f}x",
                f"{targets[size]}x" if targets else "",
                f"{1e6 * cpu:,.0f} / {1e6 * peer_cpu:,.0f}",
            )


def median_ms(call, make_input, repeats):
    times = []
    for argument in (make_input() for _ in range(repeats)):
        started = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - started)
    return 1000 * np.median(times)


def through_clients(servers, folder):
    ours, peer = servers["gmm serve"], servers["peer"]

    def ask_peer(points):
        scores = orjson.loads(peer.http.post("/arrays", content=load.as_json(points).body).content)
        return {name: np.array(column) for name, column in scores.items()}

    def write_file(n_points):
        (folder / "rows.csv").write_bytes(load.as_csv(load.rows(n_points)).body)
        return folder / "rows.csv"

    def run_command(file):
        command = [GMM_SERVE[0], "score", "bench", file, "--output", folder / "scores.csv"]
        environment = ours.environment | {"GMM_URL": ours.url}
        subprocess.run(command, env=environment, check=True, capture_output=True)

    print_header("Milliseconds a call", "Ours", "Peer, by httpx and orjson", "Ratio")
    with Client(ours.url, KEY) as client:
        for n_points, repeats in [(1, 500), (1000, 100), (100_000, 3)]:
            fresh = partial(load.rows, n_points)
            mine = median_ms(partial(client.score, "bench"), fresh, repeats)
            theirs = median_ms(ask_peer, fresh, repeats)
            cells = f"{mine:,.2f}", f"{theirs:,.2f}", f"{theirs / mine:.2f}x"
            print_row(f"Python client, n = {n_points:,}", *cells)
    for n_points in (1, 100_000):
        mine = median_ms(run_command, partial(write_file, n_points), 3)
        print_row(f"`gmm score`, CSV to CSV, n = {n_points:,}", f"{mine:,.0f}", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2, help="length of each run of wrk")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case; the best counts")
    parser.add_argument(
        "--only", default="", help="run just the HTTP cases with this in their name"
    )
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = start_servers(stack, folder)
        os.sched_setaffinity(0, {load.CLIENT_CORE})
        over_http(servers, arguments.seconds, arguments.rounds, arguments.only)
        if not arguments.only:
            print()
            through_clients(servers, folder)


if __name__ == "__main__":
    main()
