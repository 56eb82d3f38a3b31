import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gmm import DataError, Schema
from tests.support.data import DATA
from tests.support.rows import upload

CLEAN = "size,count\n3.6,79\n-1234.5,54\n0.25,\n7,1200\n"
POINTS = [[3.6, 79], [-1234.5, 54], [0.25, np.nan], [7, 1200]]
SCHEMA = Schema(("size", "count"))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("-1234.5", '"-1,234.5"').replace("1200", '"1,200"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "accountant's minus": CLEAN.replace("-1234.5", "(1234.5)"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",79", ', "79"').replace("count", ' "count"'),
    "title": "Report for 2024\n\n" + CLEAN,
    "title with a comma": "Old Faithful, Yellowstone\n" + CLEAN,
    "title with a comma and a number": "Old Faithful, 1990\n" + CLEAN,
    "comments with a comma": "# sizes\n# in metres, rounded\n" + CLEAN,
    "spaces in the header alone": CLEAN.replace("size,", "size, "),
    "padded title": "Report,\n,\n" + CLEAN,
    "details": "Exported,yesterday\n\n" + CLEAN,
    "details with numbers": "Rows,4\n\n" + CLEAN,
    "comment": "# sizes, in metres\n\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "units in brackets": CLEAN.replace("count\n", "count\n[m],-\n"),
    "blank rows": "\n" + CLEAN.replace("54\n", "54\n\n  \n") + "\n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "totals": CLEAN + "Total,1333\n",
    **{gap: CLEAN.replace("0.25,", f"0.25,{gap}") for gap in ("NA", "N/A", "NaN", "null", '""')},
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_variants_read_like_the_clean_file(text):
    training = upload(text).training()
    assert (training.schema, training.ignored_columns) == (SCHEMA, [])
    assert_array_equal(training.points, POINTS)
    assert_array_equal(upload(text).rows(SCHEMA).points, POINTS)


@pytest.mark.parametrize("text", [CLEAN, GERMAN, "\ufeff" + CLEAN])
def test_no_header(text):
    text = text.replace("size,count\n", "").replace("size;count\n", "")
    assert upload(text).training().schema.features == ("x0", "x1")
    assert_array_equal(upload(text).rows(SCHEMA).points, POINTS)


@pytest.mark.parametrize(
    ("header", "features"),
    [
        ("0,1,2,3", ("x0", "x1", "x2", "x3")),
        ("2019,2020,2021,2022", ("2019", "2020", "2021", "2022")),
        ("400,410,420,430", ("400", "410", "420", "430")),
        ("mean,5,50,95", ("mean", "5", "50", "95")),
        ("x^2,Na,Mg,None", ("x^2", "Na", "Mg", "None")),
        ("EU,NA,APAC,EMEA", ("EU", "NA", "APAC", "EMEA")),
        ("# a,b,c,d", ("a", "b", "c", "d")),
    ],
)
def test_unusual_headers(header, features):
    training = upload(header + "\n1.5,2.5,3.5,4.5" * 6).training()
    assert (training.schema.features, len(training.points)) == (features, 6)
    assert len(upload(header + "\n1.5,2.5,3.5,4.5" * 6).rows(training.schema).points) == 6


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n2,5\n1,1\n0,3\n4,4\n2,2\n",
        "a,,\n" + "b,1.5,2\n" * 5,
        "NA,NA\n" + "1.5,2\n" * 5,
        "name,v\nx,NA\n\ny,NA\n" + "x,1.5\n" * 4,
    ],
)
def test_no_row_is_lost_as_a_header(text):
    assert len(upload(text).training().points) == 6


def test_a_file_without_a_header_scores_with_the_columns_that_training_left_out():
    text = "".join(f"2024-01-{day:02},{day % 3}.5,{day % 4}.5\n" for day in range(1, 20))
    training = upload(text).training()
    assert training.schema.features == ("x1", "x2", "x0")
    for width in (2, 3):  # without the time, and with it
        schema = training.schema.select(training.schema.features[:width])
        assert_array_equal(upload(text).rows(schema).points, training.points[:, :width])


@pytest.mark.parametrize("rows_above", [0, 3000])
@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("3.6", "count", "ends before"),
        ("3.6,1,2", "count", "goes on after"),
        ("about 3,1", "size", "'about 3' is not a number"),
        ("#DIV/0!,1", "size", "not a number"),
        ("10²,1", "size", "not a number"),
        ("1,inf", "count", "infinity"),
        ("1,1e999", "count", "infinity"),
        ('"3,6",1', "size", "decimal mark"),
        ("1,true", "count", "not a number"),
    ],
)
def test_a_fault_is_named_wherever_it_stands(line, column, cause, rows_above):
    text = CLEAN + "1.5,2\n" * rows_above + line + "\n1.5,2\n"
    for read in (upload(text).training, lambda: upload(text).rows(SCHEMA)):
        with pytest.raises(DataError, match=cause) as caught:
            read()
        assert (caught.value.row, caught.value.column) == (4 + rows_above, column)


def test_late_gaps_and_spellings_keep_a_column_numeric():
    points = upload(CLEAN + "1.5,2\n" * 3000 + '\u22122,n/a\n"1,000.5", 3 \n').training().points
    assert_array_equal(points[-2:], [[-2, np.nan], [1000.5, 3]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size,count\nm,pieces\n1.5,2\n2.5,3\n", "row 0, column 'size': 'm' is not a number"),
        ("size,count\n$1.5,2\n$2.5,3\n$4,1\n", r"row 0, column 'size': '\$1.5'"),
        ("size,count\n1.5 kg,2\n2.5 kg,3\n4 kg,1\n", "row 0, column 'size': '1.5 kg'"),
        ('size,count\n"1,234",2\n"2,500",3\n', "row 0, column 'size'.*option decimal"),
        ("size;count\n1.234;2\n2.500;3\n", "option decimal"),
        ("size\n3,6\n1,8\n", "row 0, column 'size'"),
        ('size,count\n1,2\n3,"4\n5,6\n', "row 1: it has a quote"),
        ("size,size\n1,2\n", "two columns are named 'size'"),
        ("size,count\n", "no rows"),
        ("\n\n", "no rows"),
        ("größe\n1\n".encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_in_doubt_is_refused(text, cause):
    with pytest.raises(DataError, match=cause):
        upload(text).training()


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("a;b\n1.234;2\n", {"decimal": ","}, [1234, 2]),
        ("a;b\n1.234;2\n", {"decimal": "."}, [1.234, 2]),
        ("a\n3,6\n1,8\n", {"delimiter": ";"}, [3.6]),
        ("1.5   2\n3 4\n", {"delimiter": " "}, [1.5, 2]),
        ("7,5\n1,2\n", {"header": True}, [1, 2]),
        ("2019,2020\n1,2\n", {"header": False}, [2019, 2020]),
    ],
)
def test_options_settle_the_doubt(text, options, first):
    assert upload(text, **options).training().points[0].tolist() == first


def test_quotes_and_line_breaks_inside_text():
    text = 'a,b,c\n1,5" disk,\n2,"x,\ny",3\n3,7" disk,\n'
    training = upload(text, categorical=["b"]).training()
    assert training.schema.levels == {"b": ('5" disk', '7" disk', "x,\ny")}
    assert_array_equal(training.points, [[1, 0, np.nan], [2, 2, 3], [3, 1, np.nan]])


def test_a_level_called_total_is_no_row_of_totals():
    assert len(upload("kind,x\npart,1\npart,2\ntotal,7\n").training().points) == 3


def test_an_export_from_r():
    training = upload((DATA / "airquality.csv").read_bytes()).training()
    assert np.isnan(training.points).sum(axis=0).tolist() == [37, 7, 0, 0, 0, 0]


def test_a_row_of_gaps_is_no_blank_row():
    points = upload("size,count\n1,NA\nNA,NA\n\n2,3\n").rows(SCHEMA).points
    assert_array_equal(points, [[1, np.nan], [np.nan, np.nan], [2, 3]])


def test_a_long_file_keeps_its_gaps():
    points = upload(CLEAN + "NA,2\n1.5,\n" * 60_000).training().points
    assert np.isnan(points).sum(axis=0).tolist() == [60_000, 60_001]


@pytest.mark.parametrize("cell", ["43,5", "43.5"])
def test_the_first_fraction_between_semicolons_may_come_late(cell):
    text = "size;count\n" + "1;2\n" * 500 + f"{cell};2\n"
    assert upload(text).training().points[-1].tolist() == [43.5, 2]
    with pytest.raises(DataError, match="set the option decimal"):
        upload(text.replace(cell, "43.361")).training()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_short_and_long_files_of_plain_numbers_read_alike(end):
    for repeats in (1, 100_000):
        text = "size,count" + f"{end}3.6,79{end}-1e-3,0" * repeats + end
        assert_array_equal(upload(text).rows(SCHEMA).points, [[3.6, 79], [-1e-3, 0]] * repeats)
    for bad in ("", "1,2],[3,4", "1,true", "1,1e999", "1,2,3", "1,2,3\n4"):
        with pytest.raises(DataError, match=r"row 0|no rows"):
            upload(f"size,count{end}{bad}").rows(SCHEMA)


def test_spaces_between_numbers_separate_them_unless_they_may_mark_thousands():
    assert_array_equal(upload("a b\n3.6 79\n1.8 54\n").training().points, [[3.6, 79], [1.8, 54]])
    with pytest.raises(DataError, match="one number or several"):
        upload("a b\n50 471\n52 468\n").training()
    assert upload("amount\n50 471\n52 468\n").training().points.tolist() == [[50471], [52468]]


def test_a_marker_is_a_missing_number_but_still_a_row_and_a_level():
    schema = Schema(("x", "region"), {"region": ("DE", "NA", "US")})
    batch = upload("x,region\n1,US\n\\N,DE\nNA,NA\n").rows(schema)
    assert_array_equal(batch.points, [[1, 2], [np.nan, 0], [np.nan, 1]])
    with pytest.raises(DataError, match="'NAB' is not a number"):
        upload("x,region\nNAB,US\n").rows(schema)
