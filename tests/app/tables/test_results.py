import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from app import tables
from app.errors import NotAcceptableError
from gmm import Schema
from tests.support.rows import upload

META = {"model": "m", "version": 3}
SCORES = {
    "id": [2**63 + 1, 7],
    "log_density": np.array([-1 / 3, -1e300]),
    "responsibilities": np.array([[0.1, 0.2], [0.9, 0.8]]).T,
    "is_anomaly": np.array([False, True]),
    "explanation": [[{"feature": "a"}], []],
}


def test_json():
    plain = {name: np.asarray(x, object).tolist() for name, x in SCORES.items()}
    assert json.loads(tables.write(tables.JSON, META, SCORES)) == META | plain


def test_npz_loads_without_pickles():
    body = io.BytesIO(tables.write(tables.NPZ, META, SCORES))
    assert zipfile.ZipFile(body).testzip() is None
    body.seek(0)
    loaded = dict(np.load(body))
    assert (loaded["model"], loaded["version"], loaded["id"].tolist()) == ("m", 3, SCORES["id"])
    assert_array_equal(loaded["responsibilities"], SCORES["responsibilities"])
    assert json.loads(loaded["explanation"][0]) == [{"feature": "a"}]


@pytest.mark.parametrize("media_type", [tables.CSV, tables.PARQUET])
def test_flat_formats(media_type):
    read = pd.read_csv if media_type == tables.CSV else pd.read_parquet
    assert read(io.BytesIO(tables.write(media_type, META, SCORES))).to_dict("list") == {
        "id": SCORES["id"],
        "log_density": [-1 / 3, -1e300],
        "responsibilities_0": [0.1, 0.2],
        "responsibilities_1": [0.9, 0.8],
        "is_anomaly": [False, True],
        "explanation": ['[{"feature":"a"}]', "[]"],
    }


@pytest.mark.parametrize("media_type", tables.RESULT_TYPES)
@pytest.mark.parametrize("ids", [[1, "a"], [None, 2**60], [None, None], [-1, 2**63], [0.5, None]])
def test_any_mix_of_ids_can_be_written(media_type, ids):
    assert tables.write(media_type, META, {"id": ids})


def test_text_in_csv_is_never_a_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-5", "007", "a,=b"]
    body = tables.write(tables.CSV, META, {"=name": texts})
    cells = [row[0] for row in csv.reader(io.StringIO(body.decode()))]
    assert cells == ["'=name", *(f"'{text}" for text in texts[:5]), *texts[5:]]


def test_points_come_back_with_their_levels_by_name():
    schema = Schema(("component", "c"), {"c": ("a", "b")})
    rows = upload("component,c\n1.5,b\n2,new\n").rows(schema)
    columns = {"points": rows.points, "component": np.array([0, 1])}

    def write(media_type):
        return tables.write_points(media_type, META, schema, columns, rows.sent)

    assert json.loads(write(tables.JSON))["points"] == [[1.5, "b"], [2, "new"]]
    assert write(tables.CSV) == b"component,c,component_\n1.5,b,0\n2.0,new,1\n"
    assert np.load(io.BytesIO(write(tables.NPZ)))["levels/c"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", tables.JSON),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", tables.JSON),
        ("*/*, Text/CSV", tables.CSV),
        ("text/csv;q=0.5, application/x-npz;q=0.75", tables.NPZ),
        ("application/json;q=0.0, application/vnd.apache.parquet;q=0.1", tables.PARQUET),
    ],
)
def test_negotiation(accept, chosen):
    assert tables.negotiate(accept) == chosen


def test_an_unknown_format_is_refused():
    with pytest.raises(NotAcceptableError, match="text/csv"):
        tables.negotiate("application/xml")


def test_short_and_long_csv_results_are_written_alike():
    columns = {"p": np.array([0.1, 2.0, np.nan]), "k": np.arange(3), "flag": np.arange(3) > 1}
    long = {name: np.tile(values, 1000) for name, values in columns.items()}
    short = tables.write(tables.CSV, {}, columns)
    assert short == b"p,k,flag\n0.1,0,false\n2.0,1,false\n,2,true\n"
    assert tables.write(tables.CSV, {}, long).startswith(short)
