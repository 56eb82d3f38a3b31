"""What a body will take is announced before it is taken."""

import gzip
import io
import json
import re
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app import costs, tables
from app.errors import TooLargeError
from gmm import DataError, Schema
from tests.app.tables.formats import FORMATS, encode

MIB = 2**20
SCHEMA = Schema(("x", "c"), {"c": ("a", "b")})


def measure(body, media_type, budget):
    """The peak of Python's, NumPy's and Arrow's memory, what was announced, and the outcome."""
    spent = [0]

    def meter(nbytes, seconds):
        if spent[0] + nbytes > budget:
            raise TooLargeError
        spent[0] += nbytes

    tables.read(b"x,c\n" + b"1,a\n" * 99, tables.CSV).rows(SCHEMA)  # these load the kernels
    tables.read(b"[1]\n" * 9999, tables.JSON_LINES)
    usual, token = pa.default_memory_pool(), costs.meter.set(meter)
    pa.set_memory_pool(pool := POOL)
    tracemalloc.start()
    try:
        outcome = len(tables.read(body, media_type).rows(SCHEMA, "flag").points)
    except (TooLargeError, DataError) as error:
        outcome = type(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        pa.set_memory_pool(usual)
        costs.meter.reset(token)
    return peak, pool.max_memory(), spent[0], outcome


def repeated_parquet(**options):
    cells = pa.DictionaryArray.from_arrays(np.zeros(120, "i4"), ["a" * MIB])
    cells = cells.cast(pa.string()) if options else cells
    table = pa.table({"x": np.ones(120), "c": cells})
    pq.write_table(table, file := io.BytesIO(), compression="zstd", store_schema=False, **options)
    return file.getvalue()


def workbook(change):
    source = zipfile.ZipFile(
        io.BytesIO(encode(pd.DataFrame({"x": 1, "c": ["a"] * 300}), tables.XLSX))
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)))
    return file.getvalue()


def packed(head, unit, tail=b""):
    return gzip.compress(head + unit * (10 * MIB // len(unit)) + tail, 1)


def forged_parquet():
    """The footer says that its one page of 60 MiB unpacks to nothing."""
    table = pa.table({"x": [1.0], "c": ["a" * 60 * MIB]})
    pq.write_table(table, file := io.BytesIO(), compression="zstd", write_statistics=False)
    data, group = file.getvalue(), pq.read_metadata(file).row_group(0)
    for size in (group.total_byte_size, group.column(1).total_uncompressed_size):
        varint = bytes(2 * size >> 7 * k & 127 | 128 * (k < 3) for k in range(4))
        assert varint in data
        data = data.replace(varint, b"\x82\x80\x80\x00")
    return data


DELTA = {"use_dictionary": False, "column_encoding": {"c": "DELTA_BYTE_ARRAY"}}
BOMBS = {
    "a dictionary": (repeated_parquet, tables.PARQUET),
    "prefixes": (lambda: repeated_parquet(**DELTA), tables.PARQUET),
    "a forged footer": (forged_parquet, tables.PARQUET),
    "empty arrays": (lambda: packed(b"[", b"[],", b"[]]"), tables.JSON),
    "empty objects": (lambda: packed(b"", b"{}\n"), tables.JSON_LINES),
    "one nested cell": (lambda: packed(b"[[1,[", b"[],", b"[]]]]"), tables.JSON),
    "commas": (lambda: packed(b"x,c\n", b","), tables.CSV),
    "empty rows": (lambda: packed(b"x,c\n", b",\n"), tables.CSV),
    "one long cell": (lambda: packed(b"x,c\n1,", "\ufdfa".encode()), tables.CSV),
    "much XML": (
        lambda: workbook(lambda x: x.replace(b"<sheetData>", b"<a/>" * 5 * MIB + b"<sheetData>")),
        tables.XLSX,
    ),
    "a far cell": (
        lambda: workbook(lambda x: re.sub(rb'r="(B?)301"', rb'r="\g<1>999999999"', x)),
        tables.XLSX,
    ),
}
POOL = pa.proxy_memory_pool(pa.default_memory_pool())


@pytest.mark.parametrize(("make", "media_type"), BOMBS.values(), ids=BOMBS)
def test_a_small_body_that_unpacks_to_much_is_stopped(make, media_type):
    peak, arrow_peak, _, outcome = measure(make(), media_type, 30 * MIB)
    assert outcome in (TooLargeError, DataError)
    assert max(peak, arrow_peak) < 40 * MIB


@pytest.mark.parametrize("media_type", FORMATS)
@pytest.mark.parametrize("bad", [False, True])
def test_an_ordinary_body_takes_no_more_than_it_announced(media_type, bad):
    n = 2000 if media_type == tables.XLSX else 10_000
    frame = pd.DataFrame({"x": np.arange(n) / 7, "c": [f"level {i}" for i in range(n)]})
    body = encode(frame.assign(x=frame.c) if bad else frame, media_type)
    measure(encode(frame[:2], media_type), media_type, 500 * MIB)  # loads its libraries
    peak, _, spent, outcome = measure(body, media_type, 500 * MIB)
    assert outcome == n
    assert peak <= spent <= 30 * peak


def test_long_records_take_little_more_than_their_text():
    rows = np.random.default_rng(0).normal(size=20_000).tolist()
    body = json.dumps({"points": [{"x": x, "c": "a"} for x in rows], "explain": False}).encode()
    assert measure(body, tables.JSON, 8 * len(body))[3] == len(rows)
