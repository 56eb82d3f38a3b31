"""What an operator cares about: start-up, memory, and latency while the service is busy."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import psutil

from benchmarks import load
from benchmarks.load import print_header, print_row
from tests.support.server import Server, wait_for

N_CALLERS = 32
INTERVAL = 0.004  # seconds between two requests, of any caller


def seconds_to_ready(server):
    started = time.perf_counter()
    server.start()
    return time.perf_counter() - started


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def latencies(port, headers, goes_on):
    """Of one-point scores from independent callers, each timed from the moment it was due."""
    start = time.perf_counter() + 0.1

    def caller(number):
        delays = []
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for due in takewhile(goes_on, count(start + number * INTERVAL, N_CALLERS * INTERVAL)):
                call = load.as_json(load.rows(1))
                time.sleep(max(0, due - time.perf_counter()))
                connection.request("POST", call.path, call.body, headers | call.headers)
                response = connection.getresponse()
                body = response.read()
                assert response.status == 200, body
                delays.append(time.perf_counter() - due)
        return delays

    with ThreadPoolExecutor(N_CALLERS) as pool:
        return np.concatenate(list(pool.map(caller, range(N_CALLERS))))


def p99_ms(server, seconds):
    end = time.perf_counter() + seconds
    delays = latencies(server.port, server.headers, lambda due: due < end)
    return f"{1000 * np.quantile(delays, 0.99):.1f} ms"


def p99_while_training(server, seconds):
    job = load.train(server, 1_000_000, "large", wait=0, tol=0, max_iter=100_000)
    location = f"/v1/jobs/{job['id']}"
    wait_for(lambda: server.http.get(location).json()["progress"])
    p99 = p99_ms(server, seconds)
    assert server.http.get(location).json()["status"] == "running"
    server.http.delete(location)
    return p99


def p99_during_batches(server, encode, seconds):
    with load.wrk(server, [encode(load.rows(100_000))], seconds + 1, connections=1) as run:
        p99 = p99_ms(server, seconds)
        load.completed(run)
    return p99


def training_slowdown(server):
    """How much longer a job takes on a core that scoring keeps busy."""

    def seconds():
        started = time.perf_counter()
        load.train(server, 20_000, "beside")
        return time.perf_counter() - started

    for process in server.processes():
        for thread in process.threads():
            os.sched_setaffinity(thread.id, [load.SERVER_CORE])
    alone = min(seconds(), seconds())
    with load.wrk(server, [load.as_json(load.rows(1))], seconds=100) as run:
        beside = seconds()
        run.terminate()
    return f"{beside / alone:.1f} times"


def send_points(server, n_requests):
    calls = [load.as_json(load.rows(1)) for _ in range(256)]
    while n_requests > 0:
        with load.wrk(server, calls, seconds=2) as run:
            n_requests -= load.completed(run)[0]


def measure(server, seconds, n_requests):
    server.stop()
    print_row("Restart to ready", f"{seconds_to_ready(server):.1f} s", "3 s")
    send_points(server, 10_000)
    before = megabytes(server)
    print_row("Memory of a scoring worker", f"{before:.0f} MB", "250 MB")
    send_points(server, n_requests)
    print_row(
        f"Growth over {n_requests:,} requests", f"{megabytes(server) - before:.1f} MB", "flat"
    )
    print_row("One-point p99, idle", p99_ms(server, seconds), "")
    for name, encode, target in [("binary", load.as_npy, "50 ms"), ("JSON", load.as_json, "50 ms")]:
        p99 = p99_during_batches(server, encode, seconds)
        print_row(f"One-point p99 during 100,000-row {name} batches", p99, target)
    p99 = p99_while_training(server, seconds)
    print_row("One-point p99 while training on 1,000,000 rows", p99, "10 ms")
    call = load.as_csv(load.rows(1000))
    server.http.post(call.path, content=call.body, headers=call.headers).raise_for_status()
    print_row("Memory of the worker after all that, and CSV", f"{megabytes(server):.0f} MB", "")
    print_row("A job's time on a core that scoring fills", training_slowdown(server), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="length of each latency run")
    parser.add_argument("--requests", type=int, default=1_000_000, help="for the memory run")
    arguments = parser.parse_args()
    print_header("Measure", "Ours", "Target")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, GMM_API_KEY="benchmark", NUMBA_CACHE_DIR=Path(folder, "kernels"))
        print_row("First start to ready, compiling", f"{seconds_to_ready(server):.1f} s", "30 s")
        try:
            load.train(server)
            measure(server, arguments.seconds, arguments.requests)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
