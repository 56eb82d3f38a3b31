"""A table through a real service, beside the model's export."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gmm
from app import tables
from tests.app.tables.formats import FORMATS, encode
from tests.support.server import problem


def sales(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "at": pd.date_range("2024-03-20", periods=n, freq="47min").strftime("%d/%m/%Y %H:%M"),
            "shop": rng.choice(["Aldi", "Lidl", "Café", "Total Wine"], n),
            "amount": np.where(rng.random(n) < 0.1, -200, rng.normal(25, 4, n).round(2)),
            "device": rng.choice(["Phone", "phone", "Desktop", "", "NA", "N/A"], n),
        }
    )


def post(server, path, body, media_type=tables.CSV, accept=tables.JSON, **query):
    headers = {"content-type": media_type, "accept": accept}
    return server.http.post(f"/v1/models/shops/{path}", content=body, headers=headers, params=query)


@pytest.fixture(scope="module")
def exported(server):
    body = b"Sales\n" + encode(sales(600, 0), tables.CSV)
    options = {"time_column": "at", "timezone": "Europe/Berlin", "entity_column": "shop"}
    response = post(server, "train", body, na_values=-200, n_components=1, wait=100, **options)
    assert response.json()["skipped"] == [{"line": 1, "reason": "above the header"}]
    return gmm.Detector.from_dict(server.http.get("/v1/models/shops/export").json()["detector"])


@pytest.mark.parametrize("media_type", FORMATS)
@pytest.mark.parametrize("rows", [slice(400, 401), slice(None)])  # the first is 02/04/2024
def test_every_format_scores_as_the_export_does(server, exported, media_type, rows):
    frame = sales(500, 1)[rows]
    answer = post(server, "score", encode(frame, media_type), media_type).json()
    assert_array_equal(answer["log_density"], exported.score(frame).log_density)
    assert_array_equal(answer["p_value"], exported.score(frame).p_value)


def test_each_line_gets_its_answer_or_its_reason(server, exported):
    lines = ["at,shop,amount,device", "", "2024-04-01,Aldi,25,phone", ",,,", "2024-04-01,Aldi,x,"]
    body = "\n".join([*lines, "2024-04-01,Total Wine,9000000,phone"])
    assert problem(post(server, "score", body), 422)["line"] == 5
    response = post(server, "score", body, accept=tables.CSV, on_error="flag")
    assert json.loads(response.headers["gmm-skipped"]) == [{"line": 2, "reason": "blank line"}]
    answer = pd.read_csv(io.StringIO(response.text))
    assert answer.is_anomaly[[0, 2, 3]].tolist() == [False, True, True]
    assert answer.error.dropna().to_dict() == {2: "line 5, column 'amount': 'x' is not a number"}
