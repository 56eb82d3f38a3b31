"""One table has one meaning, in every format, in the service and in the library."""

import decimal
import io
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from app import tables
from app.tables.json_table import loads_with_arrays
from gmm import DataError, Schema
from gmm.data.options import ColumnOptions
from tests.app.tables.formats import FORMATS, encode
from tests.support.rows import npy, upload

CONTEXT = ColumnOptions(
    time_column="at", timezone="Europe/Paris", entity_column="host", label_column="bad"
)
CELLS = {
    "x": st.one_of(st.none(), st.integers(-(10**9), 10**9).map(lambda n: n / 1024)),
    "size": st.sampled_from(["1.5", " 2 ", "\u22123", "(4)", "1e3", "NA", "-", "", "-200"]),
    "kind": st.sampled_from(["Phone", "phone", " a, b", 'say "x"', "é", "", "NA", "N/A", None]),
    "at": st.datetimes(pd.Timestamp("2024-03-30"), pd.Timestamp("2024-04-01")).map(
        lambda moment: moment.replace(microsecond=0)
    ),
    "host": st.sampled_from([7, 8, 2**40]),
    "bad": st.booleans(),
}
FIRST = {
    "x": 0.5,
    "size": "7",
    "kind": "mail",
    "at": pd.Timestamp(2024, 1, 1),
    "host": 7,
    "bad": True,
}


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.fixed_dictionaries(CELLS), min_size=1, max_size=8), st.sampled_from([3, 30]))
def test_every_format_gives_the_matrix_of_the_dataframe(rows, repeats):
    frame = pd.DataFrame([FIRST, *rows] * repeats)
    schema = Schema.of(frame, CONTEXT.model_copy(update={"na_values": ["-200"]}))
    expected = schema.encode(frame)
    assert_array_equal(schema.encode(pl.from_pandas(frame)), expected)
    for media_type in FORMATS:
        body = encode(frame, media_type)
        training = upload(body, media_type, na_values=-200).training(CONTEXT)
        assert training.schema == schema
        assert_array_equal(training.points, expected)
        assert_array_equal(upload(body, media_type).rows(schema).points, expected)


def test_one_record_reads_as_in_a_batch():
    frame = pd.DataFrame({"x": 1.5, "at": ["13/04/2024 10:00", "03/04/2024 11:07"] * 40, "host": 7})
    options = CONTEXT.model_copy(update={"label_column": None})
    training = upload(frame).training(options)
    assert [x.role for x in training.preview().columns] == ["numeric", "time", "entity"]
    for media_type in FORMATS:
        batch = upload(encode(frame[1:2], media_type), media_type).rows(training.schema)
        assert_array_equal(batch.points, training.points[1:2])
    answer = tables.write_points(tables.JSON, {}, training.schema, {"points": batch.points})
    assert json.loads(answer)["points"] == [[1.5, "2024-04-03T09:07:00Z", 7]]


def test_parquet_columns_of_any_type_are_read_or_named():
    odd = {
        "india": pa.array([1_700_000_000] * 3, pa.timestamp("s", "+05:30")),
        "month": pa.array(pd.period_range("2024-01", periods=3, freq="M").to_series()),
        "day": pa.array([19723] * 3, pa.date32()),
        "huge": pa.array([decimal.Decimal(10**73) / 8] * 3, pa.decimal256(76, 2)),
        "key": pa.array([uuid.UUID(int=5).bytes] * 3, pa.uuid()),
        "doc": pa.array(["{}"] * 3, pa.json_()),
        "blob": pa.array([b"\xff"] * 3),
        "point": pa.array([{"x": 1}] * 3),
    }
    pq.write_table(pa.table({"x": [1.5, 2, 3], **odd}), file := io.BytesIO())
    read = upload(file.getvalue(), tables.PARQUET)
    assert read.training().preview().features == ["x", "huge"]
    times = dict.fromkeys(["india", "month", "day"], "UTC")
    schema = Schema((*times, "huge", "key"), {"key": (str(uuid.UUID(int=5)),)}, times)
    assert read.rows(schema).points[0].tolist() == [1.7e9, 1704067200, 1704067200, 1.25e72, 0]
    for name in ("doc", "blob", "point", "india"):
        with pytest.raises(DataError, match=f"column '{name}'.*is not a number"):
            read.rows(Schema((name,)))


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_npy_fields_keep_their_names_and_types():
    fields = [
        ("温度", "f8"),
        ("at", "M8[s]"),
        ("kind", "U3"),
        *((f"c{j}", "f4") for j in range(2000)),
    ]
    array = np.zeros(2, fields)
    array["温度"], array["at"], array["kind"] = 21.5, np.datetime64("1970-01-02"), ["é", ""]
    schema = Schema(("温度", "at", "kind"), {"kind": ("é",)}, {"at": "UTC"})
    points = upload(npy(array), tables.NPY).rows(schema).points
    assert_array_equal(points, [[21.5, 86400, 0], [21.5, 86400, np.nan]])


def test_null_is_an_options_default():
    body = b'{"points": [[1]], "ignore": null, "explain": null, "seed": null}'
    read = tables.read(body, query={"seed": 3})
    assert (read.table.ignore, read.options) == ([], {"seed": 3})


@pytest.mark.parametrize("n", [1, 5000])
def test_a_tensors_cells_are_judged_as_any_others(n):
    message = {"inputs": [{"data": [[0.5, None]] * n}, {"data": [2**60] * n}, {"data": [True] * n}]}
    inputs = loads_with_arrays(json.dumps(message).encode(), "data")["inputs"]
    matrix, ids, flags = (x["data"] for x in inputs)
    assert_array_equal(np.array(matrix, float), [[0.5, np.nan]] * n)
    assert (isinstance(matrix, np.ndarray), ids) == (n > 1, [2**60] * n)
    with pytest.raises(DataError, match="row 0, column 'a': True is not a number"):
        tables.from_tensors({"a": np.array(flags, object)}, Schema(("a",)))


@pytest.mark.parametrize(
    ("sent", "filled"), [([3, None], [3, 2]), (["3", None], ["3", "2"]), ([None, None], [2, 2])]
)
def test_an_imputed_level_has_the_type_that_was_sent(sent, filled):
    schema = Schema(("grade",), {"grade": ("2", "3")})
    batch = tables.read(json.dumps(sent).encode()).rows(schema)
    points = {"points": np.nan_to_num(batch.points)}
    answer = tables.write_points(tables.JSON, {}, schema, points, batch.sent)
    assert json.loads(answer)["points"] == [[cell] for cell in filled]
