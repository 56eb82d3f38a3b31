"""Reading rows and writing results, beside the parser alone: python -m benchmarks.tables"""

import io
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from app import tables
from gmm import Schema

rng = np.random.default_rng()
SCHEMA = Schema(tuple(f"x{j}" for j in range(16)))


def seconds(work, calls):
    return min(timeit.repeat(work, number=calls, repeat=5)) / calls


def report(measure, ours, peer, calls, target=""):
    ours, peer = seconds(ours, calls), seconds(peer, calls)
    unit, scale = ("ms", 1e3) if ours > 0.01 else ("µs", 1e6)
    times = f"{ours * scale:,.1f} {unit} | {peer * scale:,.1f} {unit}"
    print(f"| {measure} | {times} | {ours / peer:.2f} | {target} |", flush=True)


def numbers(n):
    return pl.DataFrame(rng.normal(size=(n, 16)).round(6), schema=SCHEMA.features)


def export(n):
    """What a database writes: a key, a time, a category and numbers with gaps."""
    gaps = (
        pl.when(pl.Series(rng.random(n) > 0.05)).then(name).alias(name) for name in SCHEMA.features
    )
    return numbers(n).select(
        pl.format("A{}", pl.int_range(n)).alias("order"),
        pl.from_epoch(1_700_000_000 + pl.int_range(n)).alias("when"),
        pl.Series("country", rng.choice(["US", "DE", "NA", "JP"], n)),
        *gaps,
    )


def large_files(folder):
    """From a 200 MB file to the trainer's matrix. The peer is told the dialect."""
    path = folder / "rows.csv"
    german = {"separator": ";", "decimal_comma": True}
    for name, make, n, written, told in (
        ("numbers", numbers, 1_340_000, {}, {}),
        ("an export", export, 1_120_000, {}, {}),
        ("an export with NA", export, 1_120_000, {"null_value": "NA"}, {"null_values": "NA"}),
        ("decimal commas", numbers, 1_340_000, german, german),
    ):
        make(n).write_csv(path, **written)
        report(
            f"{path.stat().st_size / 1e6:.0f} MB CSV of {name}; Polars alone",
            lambda: tables.read(path.read_bytes(), tables.CSV).training(),
            partial(pl.read_csv, path, **told),
            calls=1,
            target="at most 2",
        )


def requests(n, calls):
    frame = pl.DataFrame(rng.normal(size=(n, 16)), schema=SCHEMA.features)
    arrays = orjson.dumps({"points": frame.rows()})
    records = orjson.dumps({"points": frame.to_dicts()})
    csv = frame.write_csv().encode()
    np.save(file := io.BytesIO(), frame.to_numpy(order="c"))
    npy = file.getvalue()

    def ours(body, media_type):
        return lambda: tables.read(body, media_type).rows(SCHEMA)

    def unchecked(body, cells):
        return lambda: np.array([cells(row) for row in orjson.loads(body)["points"]])

    for name, work, peer in (
        ("JSON arrays; orjson unchecked", ours(arrays, tables.JSON), unchecked(arrays, list)),
        (
            "JSON records; orjson unchecked",
            ours(records, tables.JSON),
            unchecked(records, lambda row: [row[key] for key in SCHEMA.features]),
        ),
        ("npy; np.load", ours(npy, tables.NPY), lambda: np.load(io.BytesIO(npy))),
        ("CSV; Polars alone", ours(csv, tables.CSV), lambda: pl.read_csv(csv).to_numpy()),
    ):
        report(f"Read {n:,} × 16, {name}", work, peer, calls)
    scores = {name: rng.random(n) for name in "abcd"} | {"responsibilities": rng.random((n, 8))}
    report(
        f"Write {n:,} scores, npz; np.savez",
        lambda: tables.write(tables.NPZ, {}, scores),
        lambda: np.savez(io.BytesIO(), **scores),
        calls,
    )


def main():
    print("| Measure; peer | Ours | Peer | Ours / peer | Target |\n|---|---|---|---|---|")
    requests(1, calls=200)
    requests(1000, calls=20)
    with tempfile.TemporaryDirectory() as folder:
        large_files(Path(folder))


if __name__ == "__main__":
    main()
