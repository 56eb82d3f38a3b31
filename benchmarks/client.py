"""The Python client beside the plain httpx call that a user would write for the same rows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson
import pandas as pd

from benchmarks.timing import header, row
from gmm_client import Client
from tests.support.server import Server

NAMES = [f"x{j}" for j in range(16)]


def frame(n_rows):
    rng = np.random.default_rng(n_rows)
    return pd.DataFrame(rng.normal(size=(n_rows, 16)), columns=NAMES)


def with_text(numbers):
    when = pd.date_range("2026-01-01", periods=len(numbers), freq="5min", tz="Europe/Paris")
    return numbers.assign(when=when, host=[f"host-{i % 50}" for i in range(len(numbers))])


def plainly(http, rows):
    if isinstance(rows, Path):
        body, kind = rows.read_bytes(), "text/csv"
    elif isinstance(rows, pd.DataFrame):
        records = rows.to_json(orient="records", date_format="iso", double_precision=15)
        body, kind = f'{{"points":{records}}}', "application/json"
    else:
        body = orjson.dumps({"points": rows}, option=orjson.OPT_SERIALIZE_NUMPY)
        kind = "application/json"
    answer = http.post("/v1/models/bench/score", content=body, headers={"Content-Type": kind})
    return {
        name: np.array(x) for name, x in orjson.loads(answer.raise_for_status().content).items()
    }


def medians(calls, repeats, clock):
    """The calls take turns, so that both meet the same machine."""
    times = np.empty((repeats, len(calls)))
    for turn in np.ndindex(times.shape):
        start = clock()
        calls[turn[1]]()
        times[turn] = clock() - start
    return np.median(times, axis=0)


def main(clock=time.perf_counter):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        Client(server.url) as client,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        client.train("bench", frame(5000), n_components=8)
        header()
        for n_rows, repeats in [(1, 1000), (30, 300), (1000, 50), (100_000, 3)]:
            numbers, file = frame(n_rows), Path(folder, "rows.csv")
            numbers.to_csv(file, index=False)
            kinds = {
                "array": np.ascontiguousarray(numbers),
                "records": numbers.to_dict("records"),
                "DataFrame with times and text": with_text(numbers),
                "CSV file": file,
            }
            for kind, rows in kinds.items():
                calls = partial(client.score, "bench", rows), partial(plainly, http, rows)
                row(
                    f"{kind}, n = {n_rows:,}",
                    *medians(calls, repeats, clock),
                    "httpx and orjson",
                    "1x",
                )


if __name__ == "__main__":
    main()
