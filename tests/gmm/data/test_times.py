from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmm import DataError, OptionError, Schema
from gmm.data import times
from gmm.data.options import ColumnOptions

EVENING = datetime(2024, 1, 31, 18, 37, 20, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC).timestamp()


def read(cells, zone="UTC", **fields):
    return Schema(("t",), times={"t": zone}, **fields).encode({"t": cells})[:, 0]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("2024-01-31T18:37:20Z", EVENING),
        ("2024-01-31 18:37:20.250", EVENING + 0.25),
        ("2024-02-01T00:07:20+05:30", EVENING),
        ("2024-01-31 13:37:20 -0500", EVENING),
        ("2024-01-31 18:37:20 UTC", EVENING),
        ("20240131T183720Z", EVENING),
        ("2024/1/31 18:37", EVENING - 20),
        ("31/01/2024 18:37:20", EVENING),
        ("31.01.24, 18:37:20", EVENING),
        ("1/31/2024 6:37:20 PM", EVENING),
        ("1/31/2024 12:00 AM", MIDNIGHT),
        ("Wed, 31 Jan 2024 18:37:20 GMT", EVENING),
        ("31/Jan/2024:19:37:20 +0100", EVENING),
        ("January 31st, 2024", MIDNIGHT),
        ("31 de enero de 2024", MIDNIGHT),
        ("février 2024", MIDNIGHT + 86400),
        (" 2024-01-31 ", MIDNIGHT),
        (20240131, MIDNIGHT),
        ("20240131183720", EVENING),
        *((int(EVENING) * 10**k, EVENING) for k in (0, 3, 6, 9)),
        (str(EVENING + 0.5), EVENING + 0.5),
        (date(2024, 1, 31), MIDNIGHT),
        (pd.Timestamp("2024-01-31 19:37:20+01:00"), EVENING),
        (np.datetime64("2024-01-31T18:37:20"), EVENING),
        *((cell, np.nan) for cell in (None, "", "NA", pd.NaT, np.nan)),
    ],
)
def test_a_time_is_the_same_alone_and_in_a_column(cell, seconds):
    assert_array_equal(times.to_time(cell), seconds)
    assert_array_equal(read([cell] * 60), [seconds] * 60)


@pytest.mark.parametrize(
    "cell", ["noon", "18:37", "2024-02-30", "2024-01-31 18:61", "2024-01-31 18:37 CET", True, 1e30]
)
def test_what_is_no_time_is_quoted_as_written(cell):
    with pytest.raises(DataError, match=f"row 1, column 't': '?{str(cell)[:16]}".replace("+", ".")):
        read(["2024-01-31 18:37", cell])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_every_form_agrees_through_the_clock_changes_of_a_year(zone):
    steps = np.random.default_rng(0).integers(0, 366 * 86400_000, 3000)
    changes = [x + 600_000 * np.arange(-18, 18) for x in (7779600_000, 25923600_000, 8348400_000)]
    seconds = 1704067200 + np.concatenate([steps, *changes]) / 1000
    aware = pd.Series(pd.to_datetime((seconds * 1000).round(), unit="ms", utc=True)).dt.tz_convert(
        zone
    )
    for cells in (aware, aware.astype(str), pl.from_pandas(aware), list(aware)):
        assert_allclose(read(cells, "America/Lima"), seconds, rtol=0, atol=1e-6)
    naive = aware.dt.tz_localize(None)
    first = naive.dt.tz_localize(zone, ambiguous=np.ones(len(naive), bool))
    for cells in (naive, naive.dt.strftime("%d/%m/%Y %I:%M:%S.%f %p"), list(naive)):
        assert_allclose(read(cells, zone), read(first), rtol=0, atol=1e-6)
    assert_allclose(read(times.to_text(seconds)), seconds, rtol=0, atol=1e-6)


def test_a_model_keeps_the_order_of_its_dates():
    options, april = ColumnOptions(time_column="t"), {"x": 1, "t": "03/04/2024"}
    for day, month in (("13/02/2024", 4), ("02/13/2024", 3)):
        schema = Schema.of({"x": [1.5, 2], "t": ["01/02/2024", day]}, options).select(["x", "t"])
        assert datetime.fromtimestamp(schema.encode(april)[0, 1], UTC).month == month
    with pytest.raises(DataError, match="does not have the month first"):
        schema.encode({"x": 1, "t": "25/04/2024"})
    with pytest.raises(DataError, match=r"ambiguous.*day_first"):
        read(["01/01/2024", "03/04/2024"])
    assert read(["03.04.2024"]) == read(["2024-04-03"])


def test_a_spreadsheets_days_are_not_taken_for_seconds():
    with pytest.raises(DataError, match="count of days"):
        read([45296.5, None, 45297])
    assert_array_equal(read(np.arange(0, 90_000, 3000)), np.arange(0, 90_000, 3000))


def test_an_unknown_zone_is_named():
    with pytest.raises(OptionError, match="'Paris' is no IANA name"):
        Schema.of({"x": [1.5, 2]}, ColumnOptions(timezone="Paris"))
