"""Training from Parquet files that are larger than memory, and on Dask workers.

    python -m benchmarks.scale [--rows ROWS] [streamed] [distributed]

The default, 50 million rows, needs 20 GB free in TMPDIR; `distributed` uses a fifth. Linux only.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import gmm
from app.settings import Settings
from app.sources import reading
from app.tables import TableOptions
from benchmarks.planted import planted
from gmm.data.options import ColumnOptions
from tests.support.cluster import Cluster
from tests.support.jobs import trainers
from tests.support.server import Server

K, D = 8, 16
N_FILES = 50
ITERATIONS = 8
TRUTH = planted(np.random.default_rng(0), K, D, separation=8)


def write_files(folder, n_rows, n_files):
    for at in range(n_files):
        rows = pl.DataFrame(TRUTH.sample(n_rows // N_FILES, seed=at)[0])
        rows.write_parquet(folder / f"{at:02}.parquet", compression="uncompressed")


def train(server, source):
    """The seconds that a job takes, and the peak resident megabytes of the trainer."""
    (trainer,) = trainers(server)
    Path(f"/proc/{trainer.pid}/clear_refs").write_text("5")  # forget the earlier peak
    started = time.perf_counter()
    response = server.http.post(
        "/v1/models/scale/train?wait=3600",
        json={"source": source, "n_components": K, "promote": False},
        timeout=None,
    )
    assert response.status_code == 201, response.text
    status = Path(f"/proc/{trainer.pid}/status").read_text()
    return time.perf_counter() - started, int(status.partition("VmHWM:")[2].split()[0]) * 1.024e-3


def streamed(folder, n_rows):
    tenth = pl.read_parquet(folder / "0[0-4].parquet")
    tenth.write_parquet(folder / "group.parquet", row_group_size=n_rows, compression="uncompressed")
    tenth.head(5000).write_parquet(folder / "warm-up.parquet")
    os.sync()
    with Server(folder / "server", GMM_DATA_ROOTS=folder) as server:
        train(server, "warm-up.parquet")
        (tenth, _), (whole, peak) = train(server, "0[0-4].parquet"), train(server, "??.parquet")
        _, group_peak = train(server, "group.parquet")
    yield f"Trainer's peak memory, {n_rows:,} rows", f"{peak:.0f} MB", "", "under 1,000 MB"
    yield f"The same, one row group of {n_rows // 10:,}", f"{group_peak:.0f} MB", "", ""
    ratio = f"{whole / tenth:.1f}x (at most 11x)"
    yield "A job, beside one on a tenth of the rows", f"{whole:.1f} s", f"{tenth:.1f} s", ratio


def on_cluster(folder, cluster):
    """Seconds for a whole fit; seconds, and bytes on loopback, for an iteration."""
    settings = Settings(data_roots=(str(folder),), dask_scheduler=cluster.address)
    marks = []

    def mark(*progress):
        marks.append((time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    with reading.read(["0[01].parquet"], TableOptions(), settings, ColumnOptions()) as source:
        gmm.Detector.fit(source.points, n_components=K)  # every process does its imports
    started = time.perf_counter()
    with reading.read(["0?.parquet"], TableOptions(), settings, ColumnOptions()) as source:
        mixture = gmm.Detector.fit(source.points, n_components=K).mixture
        whole = time.perf_counter() - started
        textbook = {"accelerate": False, "tol": 0, "max_iter": ITERATIONS}
        gmm.fit(source.points, init=mixture.to_dict(), progress=mark, **textbook)
    return whole, *np.median(np.diff(marks, axis=0), axis=0)


def distributed(folder, n_rows):
    with Cluster(folder, n_workers=1) as cluster:
        one = on_cluster(folder, cluster)
        cluster.n_workers = 2
        cluster.replenish()
        two = on_cluster(folder, cluster)
    for at, what in enumerate(["Reading, search and fit", "An EM iteration"]):
        measure = f"{what}, {n_rows // 5:,} rows: two one-thread workers, beside one"
        ratio = f"{one[at] / two[at]:.2f}x (at least 1.7x)"
        yield measure, f"{two[at]:.2f} s", f"{one[at]:.2f} s", ratio
    sent, share = f"{two[2] / 1e3:,.0f} kB", f"{two[2] / (8 * D * n_rows / 5):.2%} of the rows"
    yield "Sent in an iteration, over all hops", sent, "", share


def main():
    parts = {"streamed": streamed, "distributed": distributed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=50_000_000)
    given = parser.parse_args()
    print(f"| Measure (d = {D}, K = {K}) | Ours | Beside | Ratio or target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_files(
            Path(folder), given.rows, N_FILES if "streamed" in given.parts else N_FILES // 5
        )
        for name in given.parts:
            os.sync()  # or writing back the files takes part of a core
            for cells in parts[name](Path(folder), given.rows):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
