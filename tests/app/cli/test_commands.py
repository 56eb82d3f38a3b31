import json
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from app import tables
from app.cli.commands import cli
from app.usecases.job_requests import TrainOptions
from app.usecases.options import ScoreOptions
from tests.support.data import DATA
from tests.support.server import free_port

FAITHFUL = DATA / "faithful.csv"
NEW = "id,waiting,eruptions\n007,79,3.6\n=[bold]\x1b,120,1.8\n"


@pytest.fixture
def gmm(server):
    def run(*arguments, code=0, stdin=None, **environment):
        environment = {"GMM_URL": server.url, **environment}
        result = CliRunner().invoke(cli, map(str, arguments), stdin, environment, False)
        assert result.exit_code == code, result.output
        return result

    return run


def test_the_life_of_a_model(gmm):
    assert "eruptions" in gmm("train", "cli-life", FAITHFUL, "--dry-run").stdout
    assert (
        "cli-life@1 (live): K = 2" in gmm("train", "cli-life", FAITHFUL, "--n-components", 2).stdout
    )
    flags = "--n-components 1,3 --covariance-type tied --no-accelerate --ignore waiting --json"
    second = gmm("train", "cli-life", FAITHFUL, *flags.split())
    model = json.loads(second.stdout)["model"]
    assert (model["covariance_type"], model["features"]) == ("tied", ["eruptions"])
    assert "gmm promote cli-life 2" in second.stderr
    assert "it lacks waiting" in gmm("list", "cli-life").stdout
    assert "is now version 2" in gmm("promote", "cli-life", 2).stdout
    assert "Left out 'waiting'" in gmm("show", "cli-life").stdout
    assert "is now version 1" in gmm("rollback", "cli-life").stdout
    gmm("promote", "cli-life@2", "--expected", 2, code=1)
    gmm("promote", "cli-life@2", "--alias", "next")
    versions = json.loads(gmm("list", "cli-life", "--json").stdout)
    assert [version["aliases"] for version in versions] == [["live"], ["next"]]
    assert "cli-life" in gmm("list").stdout
    assert "succeeded" in gmm("jobs").stdout
    gmm("delete", "cli-life", "--all")
    gmm("show", "cli-life", code=3)


def test_flagged_rows_are_shown_with_reasons_and_as_text(gmm, geyser):
    flags = ["--id-column", "id", "--explain", "--fail-on-anomaly"]
    shown = gmm("score", "geyser", "-", *flags, stdin=NEW, code=6).stdout
    assert "geyser@1 flags 1 of 2 rows" in shown
    assert r"=[bold]\x1b" in shown
    assert "waiting is 120, expected" in shown


def test_every_score_can_be_written(gmm, geyser, tmp_path):
    scores = json.loads(gmm("score", "geyser", FAITHFUL, "--json").stdout)
    gmm("score", "geyser", FAITHFUL, "-o", tmp_path / "scores.parquet")
    assert pd.read_parquet(tmp_path / "scores.parquet")["p_value"].tolist() == scores["p_value"]
    lines = gmm(
        "score", "geyser", "-", "-o", "-", "--id-column", "id", stdin=NEW
    ).stdout.splitlines()
    assert [line[:3] for line in lines] == ["id,", "007", "'=["]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "cli-bad", FAITHFUL, "--n-components", "0"], "n_components"),
        (["train", "cli-bad", FAITHFUL, "--features", "wating"], "'wating' is absent"),
        (["train", "cli-bad", "nowhere.csv"], "does not exist"),
        (["score", "geyser", DATA / "airquality.csv"], "'eruptions' is absent"),
        (["score", "geyser", FAITHFUL, "-o", "scores.xlsx"], ".parquet"),
        (["list", "--url", "http://127.0.0.1:port"], "port"),
    ],
)
def test_bad_input_exits_with_2(gmm, geyser, arguments, cause):
    assert cause in gmm(*arguments, code=2).stderr


def test_the_output_never_replaces_the_input(gmm, geyser, tmp_path):
    (file := tmp_path / "rows.csv").write_text(NEW)
    gmm("score", "geyser", file, "-o", file, code=2)
    assert file.read_text() == NEW


def test_keys_and_an_absent_service(gmm, start_server):
    keyed = start_server(GMM_API_KEY="k" * 32, GMM_TRAINERS=0)
    gmm("list", GMM_URL=keyed.url, GMM_API_KEY=keyed.key)
    gmm("list", GMM_URL=keyed.url, GMM_API_KEY="wrong", code=4)
    job = gmm(
        "train", "m", FAITHFUL, "--no-wait", "--json", GMM_URL=keyed.url, GMM_API_KEY=keyed.key
    )
    cancelled = gmm(
        "cancel", json.loads(job.stdout)["id"], GMM_URL=keyed.url, GMM_API_KEY=keyed.key
    )
    assert "cancelled" in cancelled.stdout
    gmm("list", GMM_URL=f"http://127.0.0.1:{free_port()}", code=5)


@pytest.mark.parametrize(("command", "options"), [("train", TrainOptions), ("score", ScoreOptions)])
def test_every_option_has_a_flag(gmm, command, options):
    page = gmm(command, "--help", COLUMNS="200").stdout
    for name in [
        *options.model_fields,
        *(tables.TableOptions.model_fields if command == "train" else ()),
    ]:
        assert f"--{name.replace('_', '-')}" in page


@pytest.mark.parametrize(
    ("flags", "n_reasons"),
    [("--explain", [2, 2]), ("--explain flagged", [0, 2]), ("--explain=true --top 1", [1, 1])],
)
def test_explain_may_take_a_value(gmm, geyser, flags, n_reasons):
    scores = json.loads(gmm("score", *flags.split(), "geyser", "-", "--json", stdin=NEW).stdout)
    assert list(map(len, scores["explanation"])) == n_reasons


def test_two_versions_are_evaluated(gmm, geyser):
    rows = "eruptions,waiting,odd\n3.6,79,0\n2,55,0\n1.8,120,1\n"
    flags = ["--label-column", "odd", "--other", "geyser@1", "--false-alarm-rates", "0.1%,1%"]
    assert gmm("evaluate", "geyser", "-", *flags, stdin=rows).stdout.count("AUROC 1.000") == 2
    report = json.loads(gmm("evaluate", "geyser", "-", *flags, "--json", stdin=rows).stdout)
    assert [point["false_alarm_rate"] for point in report["rates"]] == [0.001, 0.01]


def test_the_command_line_loads_no_engine():
    heavy = "{'numba', 'polars', 'scipy', 'sqlalchemy', 'fastapi'}"
    script = f"import sys, app.cli.commands, gmm_client; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
