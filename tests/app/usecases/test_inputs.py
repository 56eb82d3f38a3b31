import pytest

from app import tables
from app.usecases import inputs
from app.usecases.job_requests import TrainOptions


def parse(*typed):
    return inputs.parse(typed, TrainOptions, tables.TableOptions)


def test_shares_and_mappings_are_read_as_people_type_them():
    assert parse(("false_alarm_rate", "0.7 %")) == {"false_alarm_rate": 0.007}
    assert parse(("ignore", "5%,a=b")) == {"ignore": ["5%", "a=b"]}
    assert parse(("covariance_type", "full, tied,")) == {"covariance_type": ["full", "tied"]}
    assert parse(("source", "May, June.csv")) == {"source": "May, June.csv"}
    found = parse(("transform", "wait min=log, b=none"), ("transform", "c=log"))
    assert found == {"transform": {"wait min": "log", "b": "none", "c": "log"}}


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": ["a", "b c"], "id_column": "007", "delimiter": "\t", "header": False},
        {"ignore": ["wait, min", "[x]", " y"], "features": ["1"], "transform": {"a=b": "log"}},
        {"n_components": [2, 3], "init": "k-means++", "tol": 1e-12, "prior": {"mean": [1.0]}},
    ],
)
def test_options_come_back_from_their_text(options):
    assert parse(*((name, inputs.to_text(value)) for name, value in options.items())) == options
