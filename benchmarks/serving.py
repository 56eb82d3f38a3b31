"""Scoring through each interface, beside FastAPI + ONNX Runtime + orjson and an empty response.

Every server has one core, and wrk or the client has another. The service runs with a key,
validation, p-values and metrics. The model has 16 features and 8 full components. The peer
flags by a threshold on that density, so the default detector does more work than it does.
"""

import argparse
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
import psutil

from benchmarks import load
from benchmarks.load import SERVER_CORE, pinned, print_header, print_row
from gmm_client import Client
from tests.support.server import GMM_SERVE, UVICORN, Server

KEY = "benchmark"
to_peer = partial(load.as_json, path="/score")

# What is measured, on which server, and by number of points the least ratio to the peer's JSON.
CASES = [
    ("JSON", "gmm serve", load.as_json, {1: 2, 1000: 2}),
    ("JSON, `uvicorn app.main:app`", "uvicorn", load.as_json, {1: 2, 1000: 2}),
    ('JSON, `flag_by="density"`', "density", load.as_json, {1: 2, 1000: 2}),
    ("npy in, npz out", "gmm serve", load.as_npy, {1: 1, 1000: 6}),
    ("JSON records", "gmm serve", load.as_records, {1: 1, 1000: 1}),
    ("CSV in and out", "gmm serve", load.as_csv, {}),
    ("Open Inference Protocol, JSON", "gmm serve", load.as_json_tensor, {1: 1, 1000: 1}),
    ("Open Inference Protocol, binary", "gmm serve", load.as_binary_tensor, {1: 1, 1000: 6}),
    (
        "JSON with `explain`",
        "gmm serve",
        partial(load.as_json, path=f"{load.SCORE}?explain=true"),
        {},
    ),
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
    servers["empty"] = start("empty", [*lean, "benchmarks.peer_apps:empty"])

    points = load.rows(100)
    theirs = servers["peer"].http.post("/score", content=to_peer(points).body).json()
    ours = servers["gmm serve"].score("bench", points)
    np.testing.assert_allclose(ours["log_density"], theirs["log_density"], rtol=1e-9)
    return servers


def throughput(server, encode, n_points, seconds):
    """Requests a second, and the server's CPU seconds a request."""
    process = psutil.Process(server.process.pid)
    calls = [encode(load.rows(n_points)) for _ in range(16)]
    server.http.post(calls[0].path, content=calls[0].body, headers=calls[0].headers)
    before = sum(process.cpu_times()[:2])
    with load.wrk(server, calls, seconds) as run:
        count, rate = load.completed(run)
    return rate, (sum(process.cpu_times()[:2]) - before) / count


def over_http(servers, seconds, rounds, only):
    cases = [case for case in CASES if only in case[0]]
    runs = [(name, server, encode) for name, server, encode, _ in cases]
    runs += [("peer", "peer", to_peer), ("empty", "empty", to_peer)]
    print_header("Requests/s", "Ours", "Peer", "Ratio", "Target", "Of empty", "CPU µs, ours / peer")
    for n_points in (1, 1000):
        results = {name: [] for name, *_ in runs}
        for _ in range(rounds):  # in turn, so that a slow spell of the machine hits all alike
            for name, server, encode in runs:
                results[name].append(throughput(servers[server], encode, n_points, seconds))
        best = {name: max(found) for name, found in results.items()}
        (peer, peer_cpu), (empty, _) = best["peer"], best["empty"]
        for name, _, _, targets in cases:
            rate, cpu = best[name]
            print_row(
                f"{name}, n = {n_points:,}",
                f"{rate:,.0f}",
                f"{peer:,.0f}",
                f"{rate / peer:.2f}x",
                f"{targets[n_points]}x" if targets else "",
                f"{rate / empty:.0%}",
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
        scores = orjson.loads(peer.http.post("/score", content=to_peer(points).body).content)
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
