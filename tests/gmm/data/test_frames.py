import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gmm import DataError, Schema
from gmm.data.inputs import as_partitioned
from gmm.data.options import ColumnOptions

SCHEMA = Schema(("a", "b"))


def test_whole_number_levels_are_the_same_with_and_without_a_gap():
    schema = Schema.of(pd.DataFrame({"grade": pd.Categorical([1, 2, None])}))
    assert schema.levels == {"grade": ("1", "2")}
    assert_array_equal(schema.encode(pd.DataFrame({"grade": [2, 7]})), [[1], [2]])


@pytest.mark.parametrize("row", [pd.Series({"b": 2, "a": 1}), {"b": 2, "a": 1}, pd.Series([1, 2])])
def test_one_named_row_is_matched_by_name(row):
    assert_array_equal(SCHEMA.encode(row), [[1, 2]])


def test_numbers_as_text_stay_measurements():
    table = pd.DataFrame({"size": ["3", "-1", "2.5", "oops"]})
    assert not Schema.of(table).levels
    with pytest.raises(DataError, match="row 3, column 'size': 'oops' is not a number"):
        Schema.of(table).encode(table)


def test_other_containers_are_refused_by_name():
    with pytest.raises(DataError, match="not generator"):
        SCHEMA.encode(row for row in [[1, 2]])


def fleet(n=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Seen": pd.date_range("2024-01-01", periods=n, freq="7min", tz="Asia/Tokyo"),
            "host": rng.choice(["a", "b", "B ", "c", None], n),
            "user_id": rng.integers(40, size=n),
            "bad": rng.random(n) < 0.1,
            "cpu": rng.normal(size=n),
            "kind": rng.choice(["Phone", "phone", "phone", "mail", "", "N/A", "NA"], n),
        }
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda x: x.to_dict("list")])
def test_context_columns_follow_the_features(convert):
    frame = fleet()
    options = ColumnOptions(entity_column="HOST", label_column="bad")
    schema = Schema.of(convert(frame), options)
    assert schema.features == ("cpu", "kind", "Seen", "HOST", "bad", "user_id")
    assert schema.levels == {"kind": ("mail", "phone"), "HOST": schema.levels["HOST"]}
    assert schema.ignored == {"Seen": "timestamp", "user_id": "identifier"}
    values = schema.encode(convert(frame))
    assert_array_equal(np.isnan(values[:, 1]), frame.kind.isin(["", "N/A", "NA"]))
    assert_array_equal(values[:, 2], [x.timestamp() for x in frame.Seen])
    assert_array_equal(values[:, 4], frame.bad)
    assert_array_equal(pd.factorize(values[:, 5])[0], pd.factorize(frame.user_id)[0])


def test_a_dask_frame_reads_like_the_whole_one():
    frame, options = fleet(), ColumnOptions(time_column="Seen", entity_column="host")
    whole = as_partitioned(frame, None, None, options=options)
    parts = as_partitioned(dd.from_pandas(frame, npartitions=4), None, None, options=options)
    assert parts.schema == whole.schema
    assert_array_equal(np.concatenate(list(parts.map(lambda rows: rows.values))), whole.values)


def test_a_timestamp_that_nobody_asked_for_refuses_nothing():
    frame = pd.DataFrame({"x": np.arange(2000) / 7, "at": "2024-01-31 10:00"})
    frame.loc[1001, "at"] = "soon"
    assert np.isnan(Schema.of(frame, ColumnOptions()).encode(frame)).sum() == 1
    with pytest.raises(DataError, match="row 1001, column 'at': 'soon' is not a time"):
        Schema.of(frame, ColumnOptions(time_column="at")).encode(frame)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_missing_cell_changes_no_other(convert):
    cells = {"id": pd.array([2**60, 2**60 + 1, None], "Int64"), "on": pd.array([True, False, None])}
    frame = convert(pd.DataFrame(cells))
    assert len(Schema.of(frame, ColumnOptions(entity_column="id")).levels["id"]) == 2
    assert_array_equal(Schema(("on",)).encode(frame), [[1], [0], [np.nan]])
