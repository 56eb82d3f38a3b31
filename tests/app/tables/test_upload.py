import gzip
import json
import subprocess
import sys
import zlib
from decimal import Decimal
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from app import tables
from app.errors import TooLargeError, UnsupportedMediaError
from gmm import DataError, OptionError, Schema
from tests.support.rows import NAMED_FORMATS, encode, npy, upload

AB = Schema(("a", "b"))


def from_json(points, schema=AB, **options):
    return tables.read(json.dumps({"points": points, **options}).encode()).rows(schema)


@pytest.mark.parametrize(
    ("points", "options"),
    [
        ([[1, 2.5]], {}),
        ([1, 2.5], {}),
        ([[1, "2.5"]], {}),
        ([[2.5, 0, 1]], {"features": ["b", "c", "a"]}),
        ([{"b": 2.5, "a": 1, "other": {"x": []}}], {}),
        ([{" B": 2.5, "A": 1}], {}),
    ],
)
def test_the_forms_of_json(points, options):
    assert from_json(points, **options).points.tolist() == [[1, 2.5]]


def test_a_flat_list_is_a_column_in_training_and_for_one_feature():
    assert upload("[1, 2, 4]", tables.JSON).training().points.tolist() == [[1], [2], [4]]
    assert from_json([1, 2, 4], Schema(("a",))).points.tolist() == [[1], [2], [4]]


@pytest.mark.parametrize("n", [1, 2000])
def test_numbers_arrive_exactly_with_their_options(n):
    points = np.random.default_rng(0).normal(size=(n, 2)) * [1e-300, 1e300]
    document = {"explain": True, "points": points.tolist(), "outputs": ["p_value"], "tol": {"a": 1}}
    read = tables.read(json.dumps(document).encode(), query={"explain": False, "seed": 1})
    assert_array_equal(read.rows(AB).points, points)
    assert read.options == {"explain": True, "outputs": ["p_value"], "tol": {"a": 1}, "seed": 1}


@pytest.mark.parametrize("n", [1, 2000])
def test_null_and_bare_nan_are_missing(n):
    points = from_json([[1, 2]] * n + [[None, 10**30], [1, float("nan")]]).points
    assert_array_equal(points[n:], [[np.nan, 1e30], [1, np.nan]])


@pytest.mark.parametrize("n", [1, 2000])
@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ("[1]", "b"),
        ("[1,2,3],[4]", "b"),
        ("[1,[2]]", "b"),
        ("[[1,2],[]]", "a"),
        ("[true,2]", "a"),
        ('[1,"two"]', "b"),
        ("[1,{}]", "b"),
        ("[1,Infinity]", "b"),
        ("[-1e999,1]", "a"),
        (f"[1,{'9' * 400}]", "b"),
        ("7", None),
        ('{"a":1,"b":2}', None),
    ],
)
def test_a_bad_row_is_named_in_short_and_long_bodies(rows, column, n):
    body = '{"points":[' + "[1,2]," * n + rows + '],"note":"\\u005b"}'
    with pytest.raises(DataError) as caught:
        upload(body, tables.JSON).rows(AB)
    assert (caught.value.row, caught.value.column) == (n, column)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"points":[{"a":1,"b":2},{"a":1}]}', "row 1, column 'b': the key is absent"),
        ('{"points":[{"a":1,"bb":2}]}', "'b' is absent"),
        ('{"points":[[1,2,3]]}', "row 0, column 'b'.*expected 2 cells, found 3"),
        ('{"points":[[]]}', "row 0, column 'a'"),
        ('{"points":[]}', "no rows"),
        ('{"points":"1,2"}', "list of rows"),
        ("{}", "no rows"),
        ("a,b\n1,2", "not valid JSON"),
        ('{"points":[[1,NaN]],"a":"\\ud800"}', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_bad_documents(body, cause):
    with pytest.raises(DataError, match=cause):
        upload(body, tables.JSON).rows(AB)


def test_json_lines_name_the_row_that_is_no_json():
    with pytest.raises(DataError, match="line 3, row 1: not valid JSON"):
        upload('{"a":1,"b":2}\n\n{"a":1,\n', tables.JSON_LINES).rows(AB)


@pytest.mark.parametrize("dtype", ["f8", ">f4", "f2", "i8", "u1", "?", "U3"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_type(dtype, order):
    array = np.array([[1, 0], [1, 1], [0, 0]], dtype, order=order)
    points = upload(npy(array), tables.NPY).rows(AB).points
    assert points.tolist() == [[1, 0], [1, 1], [0, 0]]
    assert (points.dtype, points.flags.c_contiguous, points.flags.writeable) == (float, True, True)


def test_npy_fields_are_names():
    array = np.array([(2.5, 1)], [("b", "f8"), ("a", "i4")])
    assert upload(npy(array), tables.NPY).rows(AB).points.tolist() == [[1, 2.5]]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (npy(np.array([[1, np.inf]])), "row 0, column 'b': infinity"),
        (npy(np.ones((2, 3))), "expected 2 cells, found 3"),
        (npy(np.ones((2, 2, 2))), "shape"),
        (npy(np.ones((0, 2))), "no rows"),
        (npy(np.array(1.0)), "list of rows"),
        (npy(np.array([[{}, 1]])), "neither numbers"),
        (npy(np.ones((2, 2), complex)), "neither numbers"),
        (npy(np.ones((2, 2))).replace(b"(2, 2), }       ", b"(999999999, 2),}"), "holds 4 values"),
        (npy(np.array([["\ud800x", "1"]])), "row 0, column 'a'.*not a number"),
        (b"junk", "not a usable npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(body, cause):
    with pytest.raises(DataError, match=cause):
        upload(body, tables.NPY).rows(AB)


def test_parquet_decimals_and_durations_are_numbers():
    frame = pd.DataFrame({"a": [Decimal("1.250")], "b": [pd.Timedelta("1500ms")]})
    assert upload(frame.to_parquet(), tables.PARQUET).rows(AB).points.tolist() == [[1.25, 1.5]]
    with pytest.raises(DataError, match="Parquet"):
        upload(frame.to_parquet()[:-20], tables.PARQUET).rows(AB)


@pytest.mark.parametrize("media_type", NAMED_FORMATS)
def test_a_level_is_the_same_in_every_format(media_type):
    schema = Schema(("n", "yes", "c"), {"n": ("1", "2"), "yes": ("false", "true"), "c": ("é", "x")})
    frame = pd.DataFrame(
        {"n": [2, None, 3], "yes": [True, False, True], "c": ["e\u0301", "X ", "?"]}
    )
    points = upload(frame, media_type).rows(schema).points
    assert_array_equal(points, [[1, 1, 0], [np.nan, 0, 1], [2, 1, np.nan]])
    tensors = {"c": np.array(["x"], object), "yes": np.array([1]), "n": np.array([1.0], "f4")}
    assert tables.from_tensors(tensors, schema).points.tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("media_type", NAMED_FORMATS)
@pytest.mark.parametrize("ids", [["007", "1e3", "NA"], [2**53 + 1, 2**63 - 1, 1]])
def test_ids_are_echoed_exactly(ids, media_type):
    frame = pd.DataFrame({"Key": ids, "a": 1.5, "b": 2})
    echoed = upload(frame, media_type, id_column="key").rows(AB).ids
    assert echoed == (list(map(str, ids)) if media_type == tables.CSV else ids)


@pytest.mark.parametrize(
    ("pack", "encoding"),
    [
        (gzip.compress, "gzip"),
        (gzip.compress, ""),
        (lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]), "GZIP"),
        (zlib.compress, "deflate"),
    ],
)
def test_compressed_bodies_count_as_unpacked(pack, encoding):
    body = pack(b"a,b\n" + b"1,2\n" * 1000)
    assert len(tables.read(body, "text/csv; charset=utf-8", encoding).rows(AB).points) == 1000
    with pytest.raises(TooLargeError):
        tables.read(body, tables.CSV, encoding, limits=tables.Limits(max_bytes=4000))
    with pytest.raises(DataError, match="unpacked"):
        tables.read(body[:-9], tables.CSV, encoding)


@pytest.mark.parametrize("media_type", [*NAMED_FORMATS, tables.NPY])
@pytest.mark.parametrize("limit", [{"max_rows": 2}, {"max_columns": 1}])
def test_limits_on_rows_and_columns(media_type, limit):
    frame = pd.DataFrame({"a": [1.5, 2, 4], "b": 2})
    body = npy(frame.to_numpy()) if media_type == tables.NPY else encode(frame, media_type)
    assert (
        len(tables.read(body, media_type, limits=tables.Limits(10**4, 3, 2)).training().points) == 3
    )
    with pytest.raises(TooLargeError):
        tables.read(body, media_type, limits=tables.Limits(**limit)).training()


def test_parquet_counts_as_unpacked():
    body = pd.DataFrame({"a": np.zeros(10**5), "b": 0}).to_parquet()
    with pytest.raises(TooLargeError):
        tables.read(body, tables.PARQUET, limits=tables.Limits(max_bytes=10**6)).rows(AB)


def test_unknown_types_and_encodings():
    with pytest.raises(UnsupportedMediaError, match="text/csv"):
        tables.read(b"<a/>", "text/xml")
    with pytest.raises(UnsupportedMediaError, match="gzip"):
        tables.read(b"[1]", tables.JSON, "br")


def test_query_options():
    pairs = {
        **{"n_components": "2,3", "tol": ".5", "accelerate": "False", "init": "k-means++"},
        **{"transform": '{"a": "log"}', "features": "2019", "ignore": '["a,b"]', "decimal": ","},
    }
    assert tables.query_options([*pairs.items(), ("features", "true")]) == {
        **{"n_components": [2, 3], "tol": 0.5, "accelerate": False, "init": "k-means++"},
        **{"transform": {"a": "log"}, "features": ["2019", "true"], "ignore": ["a,b"]},
        "decimal": ",",
    }
    with pytest.raises(OptionError, match="nested"):
        upload('{"init":' + "[" * 999 + "]" * 999 + "}", tables.JSON)


def test_json_npy_and_plain_csv_do_not_load_pyarrow():
    script = """
import sys
from app import tables
from gmm import Schema
rows = tables.read(b'[{"A": "x", "b": null}]').rows(Schema(("a", "b"), {"a": ("x",)}))
tables.write(tables.NPZ, {}, {"points": rows.points})
rows = tables.read(b"a,b\\n1,2", tables.CSV).rows(Schema(("a", "b")))
tables.write(tables.CSV, {}, {"points": rows.points})
assert "pyarrow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_query_as_curl_users_type_it():
    options = tables.query_options(parse_qsl("dry_run&init=k-means++", keep_blank_values=True))
    assert options == {"dry_run": True, "init": "k-means++"}


def test_a_file_without_its_type_is_told_the_remedy():
    with pytest.raises(DataError, match="set Content-Type to one of text/csv"):
        tables.read(b"a,b\n1,2\n")
    assert tables.read(b"a,b\n1,2\n", "application/vnd.ms-excel").media_type == tables.CSV


@pytest.mark.parametrize("n", [1, 2000])
@pytest.mark.parametrize(
    ("row", "end", "cause"),
    [
        (b'[1,"\xe9"]', b"", "encoding"),
        (b"[1,True]", b"", "not valid JSON"),
        (b"[1,2]", b',"seed":1', "not valid JSON"),
    ],
)
def test_long_documents_are_held_to_the_syntax_of_short_ones(row, end, cause, n):
    with pytest.raises(DataError, match=cause):
        tables.read(b"[" + b",".join([row] * n) + b"]" + end).training()
