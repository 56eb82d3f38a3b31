"""One record over HTTP, with and without a time and an entity: python -m benchmarks.records

The models have 8 features and 4 components; there are 1,000 hosts with a daily cycle.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from benchmarks import load
from benchmarks.load import SERVER_CORE, Call, pinned, print_header, print_row
from tests.support.server import GMM_SERVE, Server

MODELS = {
    "plain": {"ignore": "at,host"},
    "context": {"time_column": "at", "entity_column": "host", "timezone": "Europe/Paris"},
}
ROUNDS = 3


def readings(n):
    rng = np.random.default_rng()
    at, hosts = pd.date_range("2024-01-01", periods=n, freq="30s"), rng.integers(1000, size=n)
    levels = rng.normal(size=(1000, 8))[hosts] + np.sin(at.hour.to_numpy() * np.pi / 12)[:, None]
    frame = pd.DataFrame(levels + rng.normal(size=(n, 8))).add_prefix("x")
    return frame.assign(at=at.strftime("%Y-%m-%dT%H:%M:%SZ"), host=[f"web-{x}" for x in hosts])


def measure(server, name, frame, seconds):
    sent = frame if name == "context" else frame.drop(columns=["at", "host"])
    records = sent.sample(16).to_dict("records")
    calls = [Call(f"/v1/models/{name}/score", orjson.dumps({"points": [x]})) for x in records]
    return load.throughput(server, calls, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3)
    seconds, frame = parser.parse_args().seconds, readings(50_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), command=pinned(SERVER_CORE, GMM_SERVE)) as server,
    ):
        for name, options in MODELS.items():
            server.http.post(
                f"/v1/models/{name}/train",
                content=frame.to_csv(index=False),
                headers={"Content-Type": "text/csv"},
                params={"n_components": 4, "wait": 100, **options},
            ).raise_for_status()
        runs = [[measure(server, name, frame, seconds) for name in MODELS] for _ in range(ROUNDS)]
    medians = np.median(runs, axis=0)
    print_header("Model", "Requests/s", "CPU a request", "Share of the plain rate")
    for name, (rate, cpu) in zip(MODELS, medians, strict=True):
        print_row(name, f"{rate:,.0f}", f"{cpu * 1e6:.0f} µs", f"{rate / medians[0, 0]:.0%}")


if __name__ == "__main__":
    main()
