"""Reading rows and writing results, beside a parser alone: python -m benchmarks.tables

Times are CPU time, so a peer gains nothing from further threads.
"""

import io
import time
import timeit
from functools import partial

import numpy as np
import orjson
import pandas as pd
import polars as pl

from app import tables
from gmm import Schema
from gmm.data.options import ColumnOptions

rng = np.random.default_rng()
SCHEMA = Schema(tuple(f"x{j}" for j in range(16)))
CONTEXT = ColumnOptions(time_column="when", entity_column="host", timezone="Europe/Paris")


def seconds(work, calls):
    work()
    return min(timeit.repeat(work, timer=time.process_time, number=calls, repeat=3)) / calls


def report(measure, ours, peer, calls=1):
    ours, peer = seconds(ours, calls), seconds(peer, calls)
    unit, scale = ("ms", 1e3) if ours > 0.01 else ("µs", 1e6)
    times = f"{ours * scale:,.1f} {unit} | {peer * scale:,.1f} {unit}"
    print(f"| {measure} | {times} | {peer / ours:.2f}x |", flush=True)


def numbers(n):
    return pl.DataFrame(rng.normal(size=(n, 16)).round(6), schema=SCHEMA.features)


def export(n):
    """What a database writes: a key, a time, a category and numbers with missing cells."""
    sparse = (pl.when(pl.Series(rng.random(n) > 0.05)).then(x).alias(x) for x in SCHEMA.features)
    return numbers(n).select(
        pl.format("A{}", pl.int_range(n)).alias("order"),
        pl.from_epoch(1_700_000_000 + pl.int_range(n)).alias("when"),
        pl.Series("country", rng.choice(["US", "DE", "NA", "JP"], n)),
        *sparse,
    )


def fleet(n):
    """A year of irregular readings from 100,000 hosts."""
    return pl.select(
        pl.from_epoch(pl.Series("when", np.sort(rng.integers(17 * 10**8, 173 * 10**7, n)))),
        pl.format("web-{}", pl.Series(rng.integers(100_000, size=n))).alias("host"),
        pl.Series("cpu", rng.normal(size=n).round(3)),
    )


def training(body, media_type, options):
    return lambda: tables.read(body, media_type).training(options)


def large_files():
    """From a file's bytes to the trainer's matrix. The peer is told the dialect."""
    german = {"separator": ";", "decimal_comma": True}
    dates, na = {"try_parse_dates": True}, {"null_values": "NA"}
    for name, make, n, written, told in (
        ("numbers", numbers, 1_340_000, {}, {}),
        ("an export", export, 1_120_000, {}, dates),
        ("an export with NA", export, 1_120_000, {"null_value": "NA"}, dates | na),
        ("the same; peer leaves times as text", export, 1_120_000, {"null_value": "NA"}, na),
        ("decimal commas", numbers, 1_340_000, german, german),
    ):
        body = make(n).write_csv(**written).encode()
        ours, peer = training(body, tables.CSV, ColumnOptions()), partial(pl.read_csv, body, **told)
        report(f"{len(body) / 1e6:.0f} MB CSV of {name}; Polars", ours, peer)
    body = fleet(5_000_000).write_csv().encode()
    types = {"when": pl.Datetime, "host": pl.Categorical}
    peer = partial(pl.read_csv, body, schema_overrides=types)
    report("5,000,000 times and hosts, CSV; Polars", training(body, tables.CSV, CONTEXT), peer)
    numbers(2000).to_pandas().to_excel(file := io.BytesIO(), index=False)
    ours = training(file.getvalue(), tables.XLSX, ColumnOptions())
    report("2,000 × 16, xlsx; pandas", ours, partial(pd.read_excel, file, engine="openpyxl"))


def requests(n, calls):
    frame = pl.DataFrame(rng.normal(size=(n, 16)), schema=SCHEMA.features)
    arrays = orjson.dumps({"points": frame.rows()})
    records = orjson.dumps({"points": frame.to_dicts()})
    csv = frame.write_csv().encode()
    np.save(npy := io.BytesIO(), frame.to_numpy(order="c"))
    frame.write_parquet(parquet := io.BytesIO())
    npy, parquet = npy.getvalue(), parquet.getvalue()

    def unchecked(body, cells):
        return lambda: np.array([cells(row) for row in orjson.loads(body)["points"]])

    def by_name(row):
        return [row[key] for key in SCHEMA.features]

    for name, body, media_type, peer in (
        ("JSON arrays; orjson unchecked", arrays, tables.JSON, unchecked(arrays, list)),
        ("JSON records; orjson unchecked", records, tables.JSON, unchecked(records, by_name)),
        ("npy; np.load", npy, tables.NPY, lambda: np.load(io.BytesIO(npy))),
        ("CSV; Polars", csv, tables.CSV, lambda: pl.read_csv(csv).to_numpy()),
        ("Parquet; Polars", parquet, tables.PARQUET, lambda: pl.read_parquet(parquet).to_numpy()),
    ):
        ours = partial(lambda *request: tables.read(*request).rows(SCHEMA), body, media_type)
        report(f"Read {n:,} × 16, {name}", ours, peer, calls)
    scores = {name: rng.random(n) for name in "abcd"} | {"responsibilities": rng.random((n, 8))}
    flat = {f"c{j}": rng.random(n) for j in range(12)}
    for name, media_type, peer in (
        ("npz; np.savez", tables.NPZ, lambda: np.savez(io.BytesIO(), **scores)),
        ("CSV; Polars", tables.CSV, lambda: pl.DataFrame(flat).write_csv(io.BytesIO())),
    ):
        report(
            f"Write {n:,} scores, {name}",
            partial(tables.write, media_type, {}, scores),
            peer,
            calls,
        )


def main():
    print("| Measure; peer | Ours | Peer | Speed-up |\n|---|---|---|---|")
    requests(1, calls=200)
    requests(1000, calls=20)
    large_files()


if __name__ == "__main__":
    main()
