import gzip

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from app import tables
from gmm_client import Client, ClientError, Scores, bodies
from tests.support.data import FAITHFUL_FEATURES, faithful
from tests.support.fleet import fleet
from tests.support.rows import encode, npy

FRAME = pd.DataFrame(faithful(), columns=FAITHFUL_FEATURES)
SWAPPED = FRAME[FAITHFUL_FEATURES[::-1]]
FILES = {
    "a.csv": b"A title\r\r" + SWAPPED.to_csv(sep=";", decimal=",", lineterminator="\r").encode(),
    "b.TSV": FRAME.to_csv(sep="\t", index=False, header=False).encode() + b"\n" * 200,
    "c.csv.gz": gzip.compress(encode(SWAPPED.assign(note='two\n"lines"'), tables.CSV)),
    "d.jsonl": encode(SWAPPED, tables.JSON_LINES),
    "e.json": encode(SWAPPED, tables.JSON),
    "f.parquet": encode(SWAPPED, tables.PARQUET),
    "g.npy": npy(faithful()),
}
IN_MEMORY = {
    "array": faithful(),
    "lists": faithful().tolist(),
    "list of arrays": list(faithful()),
    "records": SWAPPED.to_dict("records"),
    "pandas": SWAPPED.assign(note="x", when=pd.Timestamp("2024-01-01", tz="UTC")),
    "long text": SWAPPED.assign(note="x" * 99, when=pd.Timestamp("2024-01-01"), collect=1),
    "record array": SWAPPED.assign(note="x").to_records(index=False),
    "nullable pandas": SWAPPED.convert_dtypes(),
    "unnamed pandas": pd.DataFrame(faithful()),
    "columns by name": {name: column.to_numpy() for name, column in SWAPPED.items()},
    "lazy polars": pl.LazyFrame(SWAPPED.to_dict("list")),
    "polars": pl.DataFrame(SWAPPED.to_dict("list")),
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("batch_rows", [40_000, 75])
@pytest.mark.parametrize("kind", [*IN_MEMORY, *FILES])
def test_every_kind_of_rows_scores_alike(client, server, geyser, tmp_path, kind, batch_rows):
    if kind in FILES:
        (tmp_path / kind).write_bytes(FILES[kind])
    done = []
    rows = IN_MEMORY.get(kind, tmp_path / kind)
    scores = client.score("geyser", rows, batch_rows=batch_rows, on_progress=done.append)
    expected = server.score("geyser", faithful())
    assert (scores.model, scores.version) == ("geyser", 1)
    for name, values in scores.columns().items():
        assert_allclose(values, expected[name], rtol=1e-9)
    assert done[-1] == 272
    assert max(np.diff([0, *done])) <= batch_rows or kind == "e.json"  # a JSON file goes whole


def test_one_point_with_an_id_and_an_explanation(client, geyser):
    assert len(client.score("geyser", [3.6, 79], batch_rows=1)) == 1
    frame = pd.DataFrame({"id": [2**60 + 1, 2], "eruptions": [1.8, None], "waiting": [120, 54]})
    scores = client.score("geyser", frame, id_column="id", explain=True, batch_rows=1)
    assert (scores.id, scores.is_anomaly.tolist()) == ([2**60 + 1, 2], [True, False])
    assert [len(reasons) for reasons in scores.explanation] == [2, 1]


def test_a_few_rows_of_a_frame_score_as_they_do_among_many(client):
    n = 1000
    frame = pd.DataFrame(
        {
            "x": np.random.default_rng(0).normal(size=n).astype("f4"),
            "gappy": np.where(np.arange(n) % 7, np.arange(n) % 13 / 3, np.nan),
            "kind": pd.Categorical(["a", None, "b", "a"] * (n // 4)),
            "at": pd.date_range("2024-03-30", periods=n, freq="10min", tz="Europe/Paris"),
        }
    )
    client.train("framed", frame, time_column="at", n_components=1)
    for rows in (frame, frame.assign(gappy=frame.x > 0), frame.convert_dtypes()):
        few, many = client.score("framed", rows[:9]), client.score("framed", rows)
        assert_allclose(few.log_density, many.log_density[:9], rtol=1e-12)


def test_a_fault_names_its_row_among_all_batches(client, geyser):
    points = faithful().copy()
    points[130, 1] = np.inf
    for rows in (points, points.tolist()):
        with pytest.raises(ClientError, match="row 130, column 'waiting'") as caught:
            client.score("geyser", rows, batch_rows=100)
        assert (caught.value.status, caught.value.row) == (422, 130)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_are_numbered_as_in_the_file_among_all_batches(client, geyser, tmp_path, encoding):
    lines = ["Eruptions in May", "", "eruptions,waiting", *["3.6,79"] * 200]
    lines[79:81], lines[120], lines[150] = [",", ","], "", "3.6,soon"
    (file := tmp_path / "rows.csv").write_text("\n".join(lines), encoding)
    whole = client.score("geyser", file, on_error="flag", encoding=encoding)
    cut = client.score("geyser", file, on_error="flag", encoding=encoding, batch_rows=30)
    assert (cut.skipped, cut.error) == (whole.skipped, whole.error)
    assert [entry["line"] for entry in cut.skipped] == [1, 2, 121]
    assert cut.is_anomaly.tolist() == whole.is_anomaly.tolist()
    with pytest.raises(ClientError, match="line 151, row 146,") as caught:
        client.score("geyser", file, encoding=encoding, batch_rows=30)
    assert (caught.value.line, caught.value.row) == (151, 146)


def test_a_file_that_is_too_much_at_once_is_cut(start_server, server, geyser, tmp_path):
    tight = start_server(GMM_MAX_BATCH_CELLS=200_000, GMM_TRAINERS=0)
    tight.copy("geyser", server)
    (file := tmp_path / "rows.csv").write_text(
        "eruptions,waiting\n" + "3.6,79\n" * 90_000 + "\n1,200"
    )
    with Client(tight.url) as client:
        scores = client.score("geyser", file)
    assert np.flatnonzero(scores.is_anomaly).tolist() == [90_000]
    assert scores.skipped == [{"line": 90_002, "reason": "blank line"}]


@pytest.mark.parametrize("rows", [faithful()[:2], faithful()], ids=["json", "npz"])
def test_outputs_leave_the_others_out(client, geyser, rows):
    scores = client.score("geyser", rows, outputs=["is_anomaly"], batch_rows=200)
    assert (list(scores.columns()), len(scores), scores.p_value) == (
        ["is_anomaly"],
        len(rows),
        None,
    )
    assert len(client.score("geyser", rows, outputs="explanation").explanation) == len(rows)


def test_a_file_has_the_type_of_its_extension(tmp_path):
    types = {"h.XLSX": tables.XLSX, "i.pq": tables.PARQUET, "j.ndjson.gz": tables.JSON_LINES}
    for name, media_type in {**types, "k": tables.CSV}.items():
        assert bodies.encode(tmp_path / name, {}).media_type == media_type


def test_fields_of_a_newer_service_are_ignored():
    answer = {"model": "m", "version": 1, "p_value": [0.5], "novelty": [[1], [2, 3]], "took": 1}
    assert list(Scores.of(httpx.Response(200, json=answer)).columns()) == ["p_value"]


def test_the_life_of_a_model(client):
    frame = FRAME.assign(id=range(272), kind=["a", "b"] * 136)
    preview = client.preview("client-life", frame)
    assert preview["ignored_columns"] == [{"name": "id", "reason": "identifier"}]
    first = client.train(
        "client-life", frame, n_components=range(1, 3), transform={"waiting": "none"}
    )
    assert first["model"]["features"] == [*FAITHFUL_FEATURES, "kind"]
    started = client.train(
        "client-life", frame, n_components=1, promote=False, wait=False, tags={"run": "7"}
    )
    assert not client.wait(started["id"])["promoted"]
    assert [version["tags"] for version in client.versions("client-life")] == [{}, {"run": "7"}]

    # The promotion lands between two batches.
    def promote(done):
        client.promote("client-life", 2)

    scores = client.score("client-life", frame, batch_rows=200, on_progress=promote)
    assert (scores.version, scores.responsibilities.shape) == (1, (272, 2))
    assert client.model("client-life")["version"] == 2
    assert client.rollback("client-life", expected=2)["version"] == 1
    client.delete("client-life", all_versions=True)
    assert "client-life" not in [model["name"] for model in client.models()]


def test_a_frame_s_times_mean_the_same_with_a_zone_and_without(client):
    rows = fleet()
    options = {"time_column": "at", "entity_column": "host", "timezone": "Europe/Paris"}
    client.train("client-fleet", rows, n_components=1, **options)
    new = rows[:300].assign(load=rows["load"][:300].mask(rows.index[:300] == 0, 10))
    new.loc[1, "host"], new.loc[2, "at"] = "new", None
    expected = client.score("client-fleet", new)
    assert (expected.is_anomaly[0], np.flatnonzero(expected.pooled).tolist()) == (True, [1])
    assert expected.is_anomaly.mean() < 0.05
    local = new.assign(at=new["at"].dt.tz_localize(None))
    elsewhere = new.assign(at=new["at"].dt.tz_convert("Asia/Kolkata"))
    for same in (local, elsewhere):
        for kind in (
            same,
            same.to_dict("records"),
            pl.from_pandas(same),
            same.assign(note="x" * 99),
        ):
            assert_allclose(client.score("client-fleet", kind).p_value, expected.p_value)


def test_weights_travel_in_the_body(client):
    points, weights = np.tile([0, 1, 10], 9000), np.tile([1, 1, 8], 9000)
    job = client.train(
        "client-weights", points, sample_weight=weights, n_components=1, transform="none"
    )
    assert job["model"]["means"] == [[pytest.approx(8.1)]]


def test_analysis(client, geyser):
    assert client.impute("geyser", [[1.8, None]])["points"] == [[1.8, pytest.approx(54, abs=3)]]
    assert len(client.sample("geyser", 5)["points"]) == 5
    assert client.evaluate("geyser", [[3.6, 79], [1, 200]], np.array([0, 1]))["auroc"] == 1
    assert client.drift("geyser", FRAME + 30)["drifted"]
    assert client.compare("geyser", "geyser@1")["js_distance"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        (lambda client: client.model("nobody"), 404, "nobody"),
        (lambda client: client.delete("../jobs"), 422, "not a name"),
        (lambda client: client.train("client-bad", [[1, 2], [3]]), 422, "row 1"),
        (lambda client: client.train("client-bad", faithful(), k=2), 422, "unknown option"),
        (lambda client: client.score("geyser", []), 422, "no rows"),
    ],
)
def test_failures_carry_the_service_s_reason(client, geyser, call, status, cause):
    with pytest.raises(ClientError, match=cause) as caught:
        call(client)
    assert caught.value.status == status


def test_one_row_with_names_is_never_matched_by_position(client, geyser):
    row = SWAPPED.iloc[0]
    assert client.score("geyser", row.to_dict()).is_anomaly.tolist() == [False]
    with pytest.raises(ClientError, match="ambiguous"):
        client.score("geyser", row)
