"""Small bodies that unpack to far more, for a model of the features x0 and x1."""

import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from app import tables


def _gzipped(start, unit, end, size):
    """Members of a gzip file are read as one, so a repeated one is packed only once."""
    block = unit * (2**20 // len(unit))
    return gzip.compress(start) + gzip.compress(block) * (size // 2**20) + gzip.compress(end)


def _parquet(column):
    pq.write_table(
        pa.table({"x0": column, "x1": column}),
        file := io.BytesIO(),
        compression="zstd",
        store_schema=False,
    )
    return file.getvalue()


def _workbook(size):
    openpyxl.Workbook().save(empty := io.BytesIO())
    row = b"<row><c><v>1</v></c><c><v>2</v></c></row>"
    with (
        zipfile.ZipFile(empty) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target,
    ):
        rows = b"<sheetData>%s</sheetData>" % (row * (size // len(row)))
        for name in source.namelist():
            target.writestr(
                name, re.sub(rb"<sheetData ?(/|></sheetData)>", lambda _: rows, source.read(name))
            )
    return file.getvalue()


def bodies(size):
    """By name: the route, the media type, and a body that unpacks to `size` bytes or more."""
    one_string = pa.DictionaryArray.from_arrays(np.zeros(5000, "i4"), ["a" * 2**20])
    tensor = b'{"inputs":[{"name":"x","datatype":"FP64","shape":[1,2],"data":['
    record = json.dumps({"x0": 1.25, "x1": 2.5}).encode()
    score, infer = "/v1/models/{}/score", "/v2/models/{}/infer"
    texts = {
        "empty lists": (score, tables.JSON, b'{"points":[', b"[],", b"[]]}"),
        "empty objects": (score, tables.JSON, b'{"outputs":[', b"{},", b"{}]}"),
        "records": (score, tables.JSON, b'{"points":[', record + b",", record + b"]}"),
        "commas": (score, tables.CSV, b"x0,x1\n", b",", b"\n"),
        "short lines": (score, tables.CSV, b"x0,x1\n", b"1,2\n", b""),
        "blank lines": (score, tables.JSON_LINES, b"", b"\n", record),
        "one long cell": (score, tables.CSV, b'x0,x1\n1,"', b"a", b'"\n'),
        "a tensor of lists": (infer, tables.JSON, tensor, b"[],", b"[]]}]}"),
    }
    return {
        "one string in every row": (score, tables.PARQUET, _parquet(one_string)),
        "constant columns": (score, tables.PARQUET, _parquet(np.zeros(size // 8, "i1"))),
        "a workbook": (score, tables.XLSX, _workbook(size)),
        **{
            name: (route, kind, _gzipped(*parts, size))
            for name, (route, kind, *parts) in texts.items()
        },
    }


def peak_bytes(server):
    """The most memory that the server's one worker has held."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
