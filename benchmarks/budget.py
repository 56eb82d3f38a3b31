"""A worker's peak memory, and one-point latency, under hostile bodies and the largest batches."""

import argparse
import gzip
import io
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app import tables
from app.settings import Settings
from benchmarks import load
from benchmarks.load import Call, print_header, print_row
from benchmarks.operations import latencies
from tests.support import hostile
from tests.support.server import Server

BUDGET, MOST_BYTES = 2 * 2**30, 255 * 2**20
BLOCK = 1000  # rows, which a long text repeats
SHRINK = 0.8  # a batch that gets a 413 is tried again this much smaller


def repeated(call, start, separator, end):
    """Makes calls of any number of blocks from that of one, whose rows lie between two marks."""
    head, _, rest = call.body.partition(start) if start else (b"", b"", call.body)
    rows = rest.removesuffix(end)
    return lambda n: call._replace(body=head + start + separator.join([rows] * n) + end)


def formats():
    block = load.rows(BLOCK)
    records = load.as_records(block)
    lines = records.body.partition(b"[")[2][:-2].replace(b"},", b"}\n")
    csv = repeated(load.as_csv(block), b"\n", b"\n", b"")

    def parquet(n):
        columns = dict(zip(load.FEATURES, np.tile(block, (n, 1)).T, strict=True))
        pq.write_table(pa.table(columns), file := io.BytesIO())
        kind = tables.PARQUET
        return Call(load.SCORE, file.getvalue(), {"Content-Type": kind, "Accept": kind})

    def tensor(n):
        call = repeated(load.as_json_tensor(block), b'"data":[', b",", b"]}]}")(n)
        return call._replace(body=call.body.replace(b"[%d," % BLOCK, b"[%d," % (n * BLOCK), 1))

    def routed(encode, path):
        return lambda n: encode(n)._replace(path=f"/v1/models/bench/{path}")

    def npy(n, gaps=0):
        holed = np.where(np.random.default_rng().random(block.shape) < gaps, np.nan, block)
        return load.as_npy(np.tile(holed, (n, 1)))

    arrays = repeated(load.as_json(block), b"[", b",", b"]}")
    members = [
        gzip.compress(part) for part in (csv(0).body, csv(1).body.partition(b"\n")[2] + b"\n")
    ]
    return {
        "JSON arrays": arrays,
        "JSON records": repeated(records, b"[", b",", b"]}"),
        "JSON Lines": repeated(
            Call(load.SCORE, lines, {"Content-Type": tables.JSON_LINES}), b"", b"\n", b""
        ),
        "CSV": csv,
        "CSV, gzipped": lambda n: csv(0)._replace(body=members[0] + members[1] * n),
        "Parquet": parquet,
        "npy": npy,
        "/v2 JSON": tensor,
        "/v2 binary": lambda n: load.as_binary_tensor(np.tile(block, (n, 1))),
        "explain": routed(arrays, "score?explain=true"),
        "impute": routed(lambda n: npy(n, gaps=0.1), "impute"),
        "drift": routed(npy, "drift"),
    }


def send(server, call):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=600)) as connection:
        with suppress(ConnectionError):  # a refusal may come before the body's end
            connection.request("POST", call.path, call.body, server.headers | call.headers)
        response = connection.getresponse()
        while response.read(2**20):
            pass
        return response.status


def largest(server, encode):
    one = encode(1)
    cells = Settings().max_explained_cells if "explain" in one.path else MOST_BYTES // 8
    n = min(MOST_BYTES // len(one.body), cells // (load.N_FEATURES * BLOCK))
    while (status := send(server, call := encode(n))) == 413:
        n = int(SHRINK * n)
    assert status == 200, status
    return n * BLOCK, call


def measure(server, name, call, callers):
    """Whether the worker kept to its budget, and failed no request."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # restarts the peak
    with ThreadPoolExecutor(callers + 1) as pool:
        done = threading.Event()
        timed = pool.submit(latencies, server.port, server.headers, lambda _: not done.is_set())
        time.sleep(0.25)  # for those callers to connect
        wait(sent := [pool.submit(send, server, call) for _ in range(callers)])
        done.set()
    delays = timed.result()
    statuses, peak = Counter(x.result() for x in sent), hostile.peak_bytes(server)
    answers = ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))
    p99, most = 1000 * np.quantile(delays, [0.99, 1])
    print_row(name, answers, f"{peak / 2**20:.0f} MiB", f"{p99:.0f} ms", f"{most:.0f} ms")
    return peak < BUDGET and 500 not in statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases whose names hold one of these words")
    only = parser.parse_args().only or [""]
    print_header("Requests", "Answers", "Peak memory", "One-point p99", "Slowest")
    passed = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, GMM_API_KEY="benchmark", GMM_MEMORY_BYTES=BUDGET) as server,
    ):
        load.train(server)
        server.train("two", load.rows(1000)[:, :2], n_components=2)
        for name, (route, kind, body) in hostile.bodies(MOST_BYTES).items():
            if any(word in f"Hostile: {name}" for word in only):
                call = Call(route.format("two"), body, {"Content-Type": kind})
                passed.append(measure(server, f"Hostile: {name}", call, callers=4))
        for name, encode in formats().items():
            if any(word in f"Largest: {name}" for word in only):
                n_rows, call = largest(server, encode)
                passed.append(
                    measure(server, f"Largest: {name}, {n_rows:,} rows", call, callers=16)
                )
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
