import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gmm import DataError, Schema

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
