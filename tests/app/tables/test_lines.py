"""Every line of a file is a row, the header, or listed as skipped."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from app import tables
from gmm import DataError, OptionError, Schema
from tests.support.rows import upload

SCHEMA = Schema(("amount", "items"))
SHOPS = "merchant,amount,items\nAldi,20,1\nLidl,25,1\n"


def read(text, media_type=tables.CSV, on_error="refuse", **options):
    batch = upload(text, media_type, **options).rows(SCHEMA, on_error)
    return batch, {entry["line"]: entry["reason"] for entry in batch.skipped}


@pytest.mark.parametrize(
    "last", ["Total Wine,9000000,2", "Total Wine,45,2", "Total,45,7", "Total,9000000,2", "Sum,46,2"]
)
def test_a_line_that_could_be_a_row_is_one(last):
    batch, skipped = read(SHOPS + last)
    assert (len(batch.points), skipped) == (3, {})


@pytest.mark.parametrize("last", ["Total,45,2", "GRAND TOTAL:,45.0,2", "Total,45,"])
def test_totals_that_add_up_are_listed(last):
    assert read(SHOPS + last + "\n,,\n")[1] == {4: "totals", 5: "empty row at the end"}
    assert upload(SHOPS + last).training().preview().skipped == [{"line": 4, "reason": "totals"}]


@pytest.mark.parametrize("second", ["amount,items", "\ufeffAmount,Items", '"AMOUNT","items"'])
def test_joined_files_lose_no_row(second):
    batch, skipped = read(f"Amount,Items\n1,2\n3,4\n{second}\n5,6\n")
    assert (batch.points.tolist(), skipped) == ([[1, 2], [3, 4], [5, 6]], {4: "repeated header"})
    assert [batch.line(row) for row in range(3)] == [2, 3, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amount,items\n1,2\nitems,amount\n3,4\n", "line 3 repeats the header in another order"),
        ("1,2\n3,4\namount,items\n5,6\n", "line 1 may be a row"),
        ("sum,count\n1,2\namount,items\n5,6\n", "line 2 may be a row"),
    ],
)
def test_files_that_were_joined_wrongly_are_refused(text, cause):
    with pytest.raises(DataError, match=cause):
        read(text, on_error="flag")


@pytest.mark.parametrize("empty", [",", "-,-", '"",""', "NA,NA"])
def test_an_empty_row_keeps_its_place(empty):
    batch, skipped = read(f"amount,items\n{empty}\n20,1\n{empty}\n9000000,2\n")
    assert (batch.points[:, 0].tolist()[1::2], skipped) == ([20, 9e6], {})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(["", "Report\n", "\nSales of May\n\n"]),
    st.lists(st.sampled_from(["1,2", "3.5,", ",", "", " ", "NA,7", '"8", 9', '"",""']), max_size=8),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",;|"),
)
def test_rows_count_as_in_pandas_and_the_rest_is_listed(title, lines, end, delimiter):
    body = "\n".join(["amount,items", *lines[1:], "4,5", *lines[:1], ""])
    batch, skipped = read((title + body).replace(",", delimiter).replace("\n", end))
    expected = pd.read_csv(io.StringIO(body), skipinitialspace=True)
    expected = expected.loc[: expected.dropna(how="all").index[-1]]
    assert_array_equal(batch.points, expected.to_numpy(float))
    accounted = [*skipped, title.count("\n") + 1, *batch.lines]
    assert sorted(accounted) == list(range(1, (title + body).count("\n") + 1))


def test_a_fault_has_the_line_that_an_editor_shows():
    text = 'Title\n\nnote,amount,items\n"two\nlines",1,2\n\n' + "a,1,2\n" * 4 + "b,oops,2\n"
    for attempt in (upload(text).training, lambda: read(text)):
        with pytest.raises(DataError, match=r"^line 11, row 5, column 'amount'") as caught:
            attempt()
        assert (caught.value.line, caught.value.row) == (11, 5)


@pytest.mark.parametrize("repeats", [1, 1000])
@pytest.mark.parametrize(
    ("media_type", "head", "good", "bad", "tail"),
    [
        (tables.CSV, "amount,items\n", "1,2\n", "x,2\n3\n1,inf\n", ""),
        (tables.JSON, "[", "[1,2],", '["x",2],[3],[1,true],', "[1,2]]"),
        (tables.JSON, "[", "[1, 2], ", '["x",2],[{},3],[1,1e999],', "[1,2]]"),
        (tables.JSON_LINES, "", '{"amount":1,"items":2}\n', '{"items":2}\n{"amount\n7\n', ""),
    ],
)
def test_a_bad_row_can_be_flagged_alone(media_type, head, good, bad, tail, repeats):
    batch, _ = read(head + good * repeats * 2 + bad + good + tail, media_type, "flag")
    answer = batch.annotate({"is_anomaly": np.zeros(len(batch.points), bool)})
    assert np.flatnonzero(answer["is_anomaly"]).tolist() == [2 * repeats + k for k in range(3)]
    assert [x is not None for x in answer["error"]] == answer["is_anomaly"].tolist()
    assert "column 'amount'" in answer["error"][2 * repeats]
    assert (batch.points[~answer["is_anomaly"]] == [1, 2]).all()


@pytest.mark.parametrize("n", [1, 2000])
def test_a_first_row_that_is_null_is_one_row(n):
    batch, _ = read("[null" + ",[1,2]" * n + "]", tables.JSON, "flag")
    assert (len(batch.points), list(batch.errors)) == (n + 1, [0])


@pytest.mark.parametrize("repeats", [1, 1000])
def test_blank_json_lines_are_listed(repeats):
    line = '{"amount":1,"items":2}\r\n'
    assert read(line * repeats + "\r\n", tables.JSON_LINES)[1] == {repeats + 1: "blank line"}
    assert read(line + " \n" + line * repeats, tables.JSON_LINES)[1] == {2: "blank line"}


def test_text_without_a_header_is_so_with_a_missing_cell_too():
    lines = ["red,big", "blue,small", "red,small", "blue,big"] * 5
    for at in (0, 1, 7):
        text = "\n".join([*lines[:at], "nan,big", *lines[at:]])
        assert upload(text).training().points.shape == (21, 2)


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-be"])
def test_a_declared_encoding_is_read_and_no_other(encoding):
    body = ("x,größe\n" + "1.5,süß\n2.5,€\n" * 3).encode(encoding)
    levels = {"größe": ("süß", "€")}
    assert upload(body, f'text/csv; Charset="{encoding}"').training().schema.levels == levels
    assert (
        upload(body, "text/csv;charset=utf-8", encoding=encoding).training().schema.levels == levels
    )
    for media_type in (tables.CSV, "text/csv; charset=ascii"):
        with pytest.raises(DataError, match="option encoding"):
            upload(body, media_type).training()


def test_other_text_faults_are_named():
    with pytest.raises(DataError, match="line 300002 is not UTF-8"):
        read(b"amount,items,c\n" + b"1,2,a\n" * 300_000 + b"1,2,\xe9\n")
    with pytest.raises(DataError, match="line 3 is not UTF-8"):
        read(b"amount,items\n1,2" + b"\n\xff,2" * 3)
    with pytest.raises(DataError, match="line 3, row 1: it has far more cells"):
        read(b"amount,items\n1,2\n" + b"," * 100_000)
    with pytest.raises(DataError, match="not text"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    for name in ("klingon", "zlib", "punycode"):
        with pytest.raises(OptionError, match="no text encoding"):
            read(SHOPS, encoding=name)


def test_a_sheet_reads_like_its_csv():
    book = openpyxl.Workbook()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("May")
    rows = [["Sales"], [], ["shop", "amount", "items"], ["a,\nb", 20, 1], [], ["c", 25.5]]
    for row in [*rows, ["Total", 45.5, 1]]:
        sheet.append(row)
    book.save(file := io.BytesIO())
    batch, skipped = read(file.getvalue(), tables.XLSX, sheet="may")
    assert_array_equal(batch.points, [[20, 1], [np.nan, np.nan], [25.5, np.nan]])
    assert (list(skipped), list(batch.lines)) == ([1, 2, 7], [4, 5, 6])
    with pytest.raises(OptionError, match="no sheet 'June', but 'Sheet', 'May'"):
        read(file.getvalue(), tables.XLSX, sheet="June")
    with pytest.raises(DataError, match="not a usable xlsx"):
        read(SHOPS, tables.XLSX)
    sheet["B6"] = "#DIV/0!"
    book.save(file := io.BytesIO())
    with pytest.raises(DataError, match=r"line 6.*'#DIV/0!' is not a number"):
        read(file.getvalue(), tables.XLSX, sheet="May")
