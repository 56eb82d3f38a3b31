"""Feed the parsers damaged input under a cap on memory: python -m tests.fuzz [SECONDS [SEED]]

Each must answer or refuse with one of our errors. Where a library reads the same format, the
answers must agree with it.
"""

import csv
import io
import itertools
import json
import random
import resource
import sys
import time
import zipfile
from contextlib import suppress
from functools import cache
from unittest import mock

import numpy as np
import orjson
import pandas as pd
from numpy.testing import assert_array_equal
from pydantic import ValidationError

import gmm
from app import costs, tables
from app.errors import ServiceError, TooLargeError
from app.store.documents import ModelDocument, Origin
from app.tables import json_table
from app.tables.csv_table import CsvTable
from app.tables.dialect import Dialect
from app.web.inference import tensors
from app.web.inference.schemas import InferRequest
from gmm.data.options import ColumnOptions
from tests.app.tables.formats import encode
from tests.support.rows import npy

MEMORY_CAP = 3 * 2**30  # of data, libraries' included
BUDGET = 2**28  # that one input may announce
REFUSALS = (gmm.GMMError, ServiceError)
PIECES = [
    *(bytes([code]) for code in b',;\t|\n\r" .-+e019[]{}:\\\0\xff/T('),
    *(word.encode() for word in ("NA", "null", "true", "NaN", "Infinity", "1e999", "1e-400")),
    *(word.encode() for word in ("Total", "\r\n", '""', "\ufeff", "\u2212", "\\ud800")),
    *(b"9" * 30, b"\xff\xff\xff\x7f", b"x,kind,at,id\n", b'"points":['),
]
NUMBERS = [0, -1, 2, 0.5, 5e-324, 1.7e308, -1.7e308, 2**63, None, True, "", "x", [], {}, [[]], [0]]
FRAME = pd.DataFrame(
    {
        "x": [1.5, -2e-7, None, 1234.25] * 3,
        "kind": ["a", 'b, "c"\nd', "é", None] * 3,
        "at": pd.date_range("2024-03-30", periods=12, freq="317min"),
        "id": range(12),
    }
)
SCHEMA = gmm.Schema(("x", "kind", "at"), {"kind": ("a", "é")}, {"at": "Europe/Paris"})


def mutated(rng, data):
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at, size = rng.randrange(len(data) + 1), rng.choice([0, 0, 1, 1, 2, 9])
        copied = data[(start := rng.randrange(len(data) + 1)) : start + rng.randrange(40)]
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), copied, rng.randbytes(size)])
        data = data[:at] + piece + data[at + size :]
    return data


def altered(rng, value):
    """A JSON value with one of its parts replaced, dropped or doubled."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.05:
        return rng.choice(NUMBERS)
    copy = value.copy()
    key = rng.choice(list(copy)) if isinstance(copy, dict) else rng.randrange(len(copy))
    if rng.random() < 0.05:
        del copy[key]
    elif isinstance(copy, list) and rng.random() < 0.05:
        copy.append(copy[key])
    else:
        copy[key] = altered(rng, copy[key])
    return copy


def use(body, media_type, rng):
    """Train on, score and write back a body. Gives what scoring made of it."""
    options = rng.choice([{}, {}, {"id_column": "id"}, {"na_values": ["1.5"]}, {"decimal": ","}])
    context = rng.choice([ColumnOptions(), ColumnOptions(time_column="at", entity_column="kind")])
    with suppress(*REFUSALS):
        training = tables.read(body, media_type, query=options).training(context)
        assert not np.isinf(training.points).any()
        training.preview().model_dump_json()
    try:
        batch = tables.read(body, media_type, query=options).rows(
            SCHEMA, rng.choice(["refuse", "flag"])
        )
    except REFUSALS:
        return None
    assert not np.isinf(batch.points).any()
    columns = batch.annotate({"points": batch.points})
    tables.write_points(rng.choice(tables.RESULT_TYPES), {}, SCHEMA, columns, batch.sent)
    return batch


@cache
def seeds(media_type):
    if media_type == tables.CSV:
        dialects = [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": csv.QUOTE_ALL}]
        frames = (FRAME, FRAME.assign(kind="a"), FRAME[:3].assign(kind="a"))
        texts = [x.to_csv(index=False, **dialect) for x in frames for dialect in dialects]
        return [
            x.encode() for x in (*texts, f"Title\n\n{texts[4]}Total,,,66\n", "x y\n1 2\n3.5 4\n")
        ]
    if media_type == tables.JSON:
        forms = [{"orient": "values"}, {"orient": "records"}, {"orient": "records", "indent": 1}]
        frames = (FRAME[:4], FRAME[:4][["x", "kind", "at"]])
        rows = [x.to_json(date_format="iso", **form) for x in frames for form in forms]
        return [x.encode() for y in rows for x in (y, f'{{"a":1,"points":{y},"b":[2]}}')]
    if media_type == tables.NPY:
        fields = FRAME.fillna({"kind": ""}).to_records(False, {"kind": "U3"})
        return [npy(fields), npy(np.ones((4, 3), ">f4")), npy(np.array([["1", "a", "2024-01-01"]]))]
    return [encode(FRAME, media_type)]


def fuzz_csv(rng):
    body = mutated(rng, rng.choice(seeds(tables.CSV)))
    yield body
    batch = use(body, tables.CSV, rng)
    if batch and b'"' not in body:
        accounted = [*batch.lines, *(entry["line"] for entry in batch.skipped)]
        assert len(set(accounted)) == len(accounted)
        assert len(body.splitlines()) - len(accounted) in (0, 1)  # the header
    with suppress(*REFUSALS, csv.Error):
        table = CsvTable(body, Dialect(",", None, None, 4, 0, 1), tables.Limits())
        lines = io.StringIO(body.decode(), newline="")
        rows = [row for row in csv.reader(lines, strict=True) if "".join(row).strip(" \t")]
        if not table.broken and not any(x in body for x in (b' "', b'\t"', b"otal")):
            cells = zip(
                *(x.to_list() for x in table.columns(dict.fromkeys(range(4), ""))), strict=True
            )
            ours = [[(x or "").strip(" \t") for x in row] for row in cells]
            assert list(filter(any, ours)) == [[x.strip(" \t") for x in row[:4]] for row in rows]


def fuzz_json(rng):
    media_type = rng.choice([tables.JSON, tables.JSON, tables.JSON_LINES])
    body = mutated(rng, rng.choice(seeds(media_type)))
    yield body
    state = rng.getstate()
    parsed = use(body, media_type, rng)
    rng.setstate(state)
    with mock.patch.object(json_table, "SHORT_BYTES", 2):
        scanned = use(body, media_type, rng)
    if parsed and not parsed.errors:
        assert_array_equal(scanned.points, parsed.points)
        assert (scanned.ids, list(scanned.skipped)) == (parsed.ids, list(parsed.skipped))


def fuzz_files(rng):
    media_type = rng.choice([tables.NPY] * 3 + [tables.PARQUET] * 6 + [tables.XLSX])
    body = rng.choice(seeds(media_type))
    if media_type == tables.XLSX:  # inside the archive, whose checksums would catch the rest
        source = zipfile.ZipFile(io.BytesIO(body))
        victim = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
        with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
            for name in source.namelist():
                target.writestr(
                    name, mutated(rng, source.read(name)) if name == victim else source.read(name)
                )
        body = file.getvalue()
    elif rng.random() < 0.8:  # in place, since offsets matter
        at = rng.randrange(len(body))
        body = body[:at] + rng.randbytes(1) + body[at + 1 :]
    else:
        body = mutated(rng, body)
    yield body
    use(body, media_type, rng)


def fuzz_tensors(rng):
    inputs = [
        {"name": "x", "datatype": "FP64", "shape": [80], "data": [1.5, None] * 40},
        {"name": "kind", "datatype": "BYTES", "shape": [80, 1], "data": [["a"]] * 80},
        {"name": "at", "datatype": "INT64", "shape": [80], "parameters": {"binary_data_size": 640}},
    ]
    head, binary = orjson.dumps({"inputs": inputs}), bytes(640)
    if rng.random() < 0.5:
        head = json.dumps(altered(rng, {"inputs": inputs})).encode()
    elif rng.random() < 0.5:
        head = mutated(rng, head)
    else:
        binary = mutated(rng, binary)
    yield head + binary
    with suppress(*REFUSALS, ValidationError), mock.patch.object(json_table, "SHORT_BYTES", 2):
        message = InferRequest.model_validate(json_table.loads_with_arrays(head, "data"))
        arrays = tensors.decode(message.inputs, memoryview(binary))
        assert not np.isinf(tables.from_tensors(arrays, SCHEMA, "flag").points).any()


@cache
def export():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(size=200), "y": rng.normal(size=200)})
    frame["kind"] = rng.choice(["a", "b"], 200)
    return frame, gmm.Detector.fit(frame, n_components=2)


def fuzz_models(rng):
    frame, detector = export()
    if rng.random() < 0.3:
        yield (file := mutated(rng, ModelDocument.of(detector, Origin()).to_bytes()))
        with suppress(ValueError):
            ModelDocument.from_bytes(file)
        return
    yield json.dumps(values := altered(rng, detector.to_dict())).encode()
    with suppress(*REFUSALS):
        imported = gmm.Detector.from_dict(values)
        imported.describe().model_dump_json()
        assert not np.isnan(imported.score(frame).p_value).any()
        imported.explain(frame[:2])
        imported.impute(frame[:2].assign(y=np.nan))
        imported.sample(2, 0)
        imported.drift(frame)


FUZZERS = [fuzz_csv, fuzz_json, fuzz_files, fuzz_tensors, fuzz_models]


def run(fuzzer, seed):
    """One input. A fuzzer yields it before it uses it, so that a failure can show it."""
    left, case = [BUDGET], fuzzer(random.Random(seed))

    def meter(nbytes, seconds):
        left[0] -= nbytes
        if left[0] < 0:
            raise TooLargeError("past the budget")

    data, token = next(case), costs.meter.set(meter)
    try:
        next(case, None)
    except Exception as error:
        error.add_note(f"{fuzzer.__name__}, seed {seed}: {data[:1500]!r}")
        raise
    finally:
        costs.meter.reset(token)


def main(seconds=180, first_seed=None):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    first = random.randrange(10**9) if first_seed is None else first_seed
    for fuzzer in FUZZERS:
        run(fuzzer, 0)  # which may compile kernels
        deadline, seeds = time.monotonic() + seconds / len(FUZZERS), itertools.count(first)
        while time.monotonic() < deadline:
            run(fuzzer, next(seeds))
        print(f"{fuzzer.__name__}: {next(seeds) - first:,} inputs from seed {first}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
