import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from app import tables
from gmm import DataError, OptionError, Schema
from tests.support.rows import NAMED_FORMATS, upload

N = 200
rng = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=N)
EPOCH = 1_700_000_000 + rng.integers(10**7, size=N)


def draw(*values):
    return rng.choice(np.array(values, object), N)


ROLES = {
    "numeric": {
        "amount": rng.lognormal(size=N),
        "age": rng.integers(18, 90, N),
        "sorted_age": np.sort(rng.integers(18, 90, N)),
        "salary": rng.integers(20_000, 200_000, N),
        "bytes": rng.integers(10**10, size=N),
        "revenue": rng.integers(7 * 10**8, 2 * 10**9, N),
        "paid": rng.integers(10_000, 90_000, N),
        "bid": rng.integers(10_000, 90_000, N),
        "visits_per_day": rng.normal(43_000, 900, N).round(),
        "memory_bytes": rng.normal(1.8e9, 2e7, N).astype(int),
        "turnover": rng.normal(1.2e9, 3e7, N).astype(int),
        "atomic_number": rng.integers(1, 100, N),
        "response_time": rng.integers(33_000, 50_000, N),
        "frequency": rng.normal(1.7e9, 10, N),
        "Id_mA": rng.normal(size=N),
        "constant": np.ones(N),
    },
    "categorical": {
        "tariff": draw("Market 1", "Marine 3", "Decoder 2"),
        "app_version": draw("1.2.10", "2.0.12"),
        "colour": draw("red", "green", "blue"),
        "network": draw("3G", "4G", "5G"),
        "age_band": draw("18-25", "26-35", "36-45", "46-55", "56-65", "66-75"),
        "rank": draw("1st", "2nd", "3rd", "4th", "5th", "6th"),
        "month": draw("Jan", "Feb", "Mar"),
        "branch": draw("001", "002", "010"),
        "member": rng.random(N) < 0.5,
    },
    "row counter": {"Unnamed: 0": rng.permutation(900)[:N], "n": np.arange(1, N + 1)},
    "identifier": {
        "customerID": rng.integers(50, size=N),
        "invoice_no": 536_000 + rng.integers(90, size=N),
        "index": rng.permutation(90_000)[:N],
        "customer": rng.integers(10**5, 10**6, N),
        "shuffled": 1000 + rng.permutation(2 * N)[:N],
        "snowflake": 2**62 + rng.integers(2**40, size=N),
        "hash": [rng.bytes(8).hex() for _ in range(N)],
        "ticket": [f"{'' if i % 4 else 'PC/'}{i * 7919}" for i in range(N)],
    },
    "timestamp": {
        "when": DAYS,
        "german": DAYS.strftime("%d.%m.%Y"),
        "spelt": DAYS.strftime("%b %d, %Y"),
        "compact": DAYS.strftime("%Y%m%d").astype(int),
        "seen": EPOCH,
        "millis": EPOCH * 1000,
        "created_at": EPOCH + 0.5,
        "order_date": 45_000 + rng.integers(300, size=N),
    },
    "free text": {"note": [f"call back at desk {i} please" for i in range(N)]},
    "no values": {"blank": np.full(N, np.nan)},
}
EXPORT = pd.DataFrame({name: cells for group in ROLES.values() for name, cells in group.items()})


def roles(training):
    preview = training.preview()
    used = {column.name: column.role.value for column in preview.columns}
    return used | {column.name: column.reason for column in preview.ignored_columns}


@pytest.mark.parametrize("media_type", NAMED_FORMATS)
def test_a_real_export_trains_and_scores_as_it_is(media_type):
    training = upload(EXPORT, media_type).training()
    assert roles(training) == {name: role for role, group in ROLES.items() for name in group}
    for other in NAMED_FORMATS:
        assert_array_equal(upload(EXPORT, other).rows(training.schema).points, training.points)


def test_a_pandas_index_is_left_out():
    frame = EXPORT[["amount", "age"]].sample(50, random_state=0)
    for body, media_type in ((frame.to_csv(), tables.CSV), (frame.to_parquet(), tables.PARQUET)):
        training = upload(body, media_type).training()
        assert [column.reason for column in training.ignored_columns] == ["row counter"]


@pytest.mark.parametrize("media_type", [tables.JSON, tables.PARQUET])
def test_nested_values_are_left_out(media_type):
    frame = pd.DataFrame({"x": [1.5, 2.5], "tags": [["a"], ["b", "c"]]})
    assert roles(upload(frame, media_type).training()) == {"x": "numeric", "tags": "nested values"}


@pytest.mark.parametrize("media_type", NAMED_FORMATS)
@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["US", "NA", "DE"], ("DE", "NA", "US")),
        (["cat", "NA", "dog"], ("cat", "dog")),
        (["M", "NA", "F"], ("F", "M")),
        (["None", "Gas", ""], ("Gas", "None")),
        (["phone", "Phone ", "phone", "mail"], ("mail", "phone")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
    ],
)
def test_levels(cells, levels, media_type):
    frame = pd.DataFrame({"x": 1.5, "c": cells * 5})
    assert upload(frame, media_type).training().schema.levels == {"c": levels}


@pytest.mark.parametrize(
    "cells", [["1.5", "2.5", "3", "oops"], ["1", "0"] * 50 + ["x"], [*"123456", *["low"] * 30]]
)
def test_measurements_with_stray_text_are_never_a_category(cells):
    with pytest.raises(DataError, match=r"column 'c'.*not a number.*categorical"):
        upload(pd.DataFrame({"x": 1.5, "c": cells})).training()


def test_an_update_appends_its_new_levels():
    batch = upload("x,c\n1,us\n2,NA\n3,\n4,Chad\n5,CHAD\n6,Chad\n")
    schema = batch.widened(Schema(("x", "c"), {"c": ("DE", "FR", "US")}))
    assert schema.levels == {"c": ("DE", "FR", "US", "Chad", "NA")}
    assert_array_equal(batch.rows(schema).points[:, 1], [2, 4, np.nan, 3, 3, 3])


def test_every_choice_can_be_overridden():
    options = {"numeric": ["SEEN"], "categorical": ["customerID", "age"], "ignore": ["amount"]}
    found = roles(upload(EXPORT, id_column="salary", **options).training())
    assert [found[name] for name in ("seen", "customerID", "age", "amount", "salary")] == [
        *("numeric", "categorical", "categorical", "listed in ignore", "id column")
    ]


def test_listed_features_and_bare_arrays_are_always_used():
    training = upload(EXPORT, features=["seen", "colour", "n"]).training()
    assert training.schema.features == ("seen", "colour", "n")
    assert roles(training)["amount"] == "not listed in features"
    bare = str(EXPORT[["n", "seen"]].to_numpy().tolist())
    assert upload(bare, tables.JSON).training().schema.features == ("x0", "x1")
    assert upload(bare, tables.JSON, features=["id", "t"]).training().schema.features == ("id", "t")
    assert upload(EXPORT[["n"]]).training().schema.features == ("n",)


def test_weights_and_groups_are_no_features():
    text = "x,w,who\n1.5,2,007\n2.5,0,7\n3.5,1,007\n4.5,1,\n5.5,1,\n"
    training = upload(text, weight_column="w", group_column="who").training()
    assert training.schema.features == ("x",)
    assert training.sample_weight.tolist() == [2, 0, 1, 1, 1]
    assert pd.factorize(training.groups)[0].tolist() == [0, 1, 0, -1, -1]


@pytest.mark.parametrize("name", ["customer", "customer_id"])
def test_an_identifier_that_repeats_is_warned_of(name):
    frame = pd.DataFrame({name: [f"C{i % 100}" for i in range(2000)], "x": np.arange(2000) / 7})
    (warning,) = upload(frame).training().warnings
    assert name in warning
    assert "group_column" in warning
    assert not upload(frame, group_column=name).training().warnings
    assert not upload(frame[:100]).training().warnings


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"ignore": ["amuont"]}, DataError, "'amuont' is absent"),
        ({"numeric": ["colour"]}, DataError, "row 0, column 'colour'"),
        ({"numeric": ["age"], "ignore": ["age"]}, OptionError, "in both"),
        ({"weight_column": "Id_mA"}, DataError, "a weight is"),
        ({"sample_weight": [1, 2]}, OptionError, "200 numbers"),
        ({"ignore": list(EXPORT)}, DataError, "no column is a feature"),
        ({"header": "maybe"}, OptionError, "header"),
    ],
)
def test_bad_options_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        upload(EXPORT, **options).training()


def test_short_codes_differ_by_case_but_not_by_a_full_stop():
    frame = pd.DataFrame({"code": ["AA", "AA", "Aa", "AA."] * 10, "x": rng.normal(size=40)})
    assert upload(frame).training().schema.levels == {"code": ("AA", "Aa")}


MANY = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "cells", "role", "remedy"),
    [
        ("turnover", MANY.normal(1.6e9, 2e7, N).round(), "numeric", "time_column"),
        ("turnover", np.sort(MANY.normal(1.6e9, 2e7, N).round()), "numeric", "time_column"),
        ("gc_time", MANY.normal(1.6e9, 2e7, N).round(), "numeric", "time_column"),
        ("tick", 1_700_000_000 + 300 * np.arange(N), "timestamp", None),
        ("candidates", MANY.normal(43_000, 900, N).round(), "numeric", None),
        ("db_updates", MANY.normal(43_000, 900, N).round(), "numeric", None),
        ("rows_created", MANY.normal(43_000, 900, N).round(), "numeric", None),
        ("covid", MANY.normal(43_000, 900, N).round(), "numeric", None),
        ("energy", MANY.uniform(1e17, 2e17, N), "numeric", None),
        ("odometer", MANY.integers(1, 5, N).cumsum(), "numeric", "ignore"),
        ("year", np.repeat([2021, 2022, 2023, 2024], N // 4), "numeric", "ignore"),
        ("year", MANY.integers(2020, 2025, N), "numeric", None),
        ("mes", draw("mayo 2024", "junho 2024", "Okt. 2023", "août 2024"), "timestamp", None),
        ("is_fraud", MANY.integers(2, size=N), "numeric", "label_column"),
        ("label", MANY.random(N) < 0.1, "categorical", "label_column"),
        ("is_member", MANY.integers(2, size=N), "numeric", None),
        (
            "co",
            np.where(MANY.random(N) < 0.18, -200, MANY.normal(10, 2, N)),
            "numeric",
            "na_values",
        ),
        (
            "age",
            np.where(MANY.random(N) < 0.1, 999, MANY.integers(18, 90, N)),
            "numeric",
            "na_values",
        ),
        ("rain", np.where(MANY.random(N) < 0.7, 0, MANY.normal(50, 2, N)), "numeric", None),
        ("cpu", MANY.normal(90, 10, N).clip(max=100), "numeric", None),
        (
            "service",
            [f"kind {chr(1072 + i % 22)}{i % 3}" for i in range(25_000)],
            "categorical",
            None,
        ),
        ("service", [f"s{i % 66}" for i in range(25_000)], "categorical", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_in_doubt_stays_and_its_remedy_is_named(name, cells, role, remedy):
    frame = pd.DataFrame({name: cells, "x": 1.5})
    training = upload(frame).training()
    assert roles(training)[name] == role
    warnings = training.preview().warnings
    assert [name in x and remedy in x for x in warnings] == ([True] if remedy else [])


def test_na_values_hold_for_later_rows_too():
    training = upload(
        "x,c\n1.5,a\n-200.0,gone\n2.5,a\ngone,b\n", na_values=[-200, "gone"]
    ).training()
    assert_array_equal(training.points, [[1.5, 0], [np.nan, np.nan], [2.5, 0], [np.nan, 1]])
    assert np.isnan(upload('[[-200, "gone"]]', tables.JSON).rows(training.schema).points).all()
