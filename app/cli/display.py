"""Results as tables for people. Text from data is never markup or a terminal command."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import orjson
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from app.usecases import formatting

if TYPE_CHECKING:
    from gmm_client import Model, Scores

_MOST_FEATURES, _MOST_ROWS = 8, 20
out = Console(highlight=False)
err = Console(highlight=False, stderr=True)


def plain(value: Any) -> Text:
    if isinstance(value, list):
        return Text(", ").join(map(plain, value))
    if isinstance(value, dict):
        return plain([f"{key}={item}" for key, item in value.items()])
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text))


def say(message: str) -> None:
    out.print(plain(message), soft_wrap=True)


def warn(message: str, label: str = "warning") -> None:
    err.print(Text.assemble((f"{label}: ", "bold yellow"), plain(message)), soft_wrap=True)


def json(value: Any) -> None:
    print(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode())


def table(headers: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        grid.add_column(plain(header), overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    # In a pipe a row stays on one line, for grep.
    (out if out.is_terminal else Console(highlight=False, width=1000)).print(grid)


def listing(items: Iterable[Mapping[str, Any]], as_json: bool, *keys: str) -> None:
    if as_json:
        return json(list(items))
    rows = ([x[key][:16] if key == "created_at" else x[key] for key in keys] for x in items)
    return table(keys, rows)


def progress() -> Progress:
    """A bar on standard error, if that is a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=err, transient=True, disable=not err.is_terminal)


def model(found: "Model") -> None:
    title = f"{found['name']}@{found['version']}"
    if "weights" not in found:  # all that a key for scoring may see
        return say(f"{title}: {', '.join(found['features'])}")
    aliases = "".join(f" ({alias})" for alias in found["aliases"])
    say(
        f"{title}{aliases}: K = {found['n_components']}, {found['covariance_type']} "
        f"covariance, {found['n_rows']:,.0f} rows, log-likelihood {found['log_likelihood']:.2f}, "
        f"false-alarm rate {found['false_alarm_rate']:g}"
    )
    say(f"Features: {', '.join(found['features'])}")
    for role in ("time_column", "entity_column"):
        if column := found.get(role):
            say(f"{role}: {column}")
    for feature, effects in formatting.effects(found["baseline"]).items():
        say(f"The baseline of {feature}: {effects}")
    numeric = [name for name in found["features"] if name not in found["levels"]][:_MOST_FEATURES]
    names = [f"{x} (transformed)" if x in found["transforms"] else x for x in numeric]
    components = enumerate(zip(found["weights"], found["means"], strict=True))
    table(
        ["component", "weight", *names],
        ([k, w, *mean[: len(names)]] for k, (w, mean) in components),
    )
    if found["tags"]:
        say(f"Tags: {plain(found['tags'])}")
    return _warnings(found)


def held_back(found: "Model") -> None:
    if reason := found.get("held_back"):
        remedy = f"gmm promote {found['name']} {found['version']}"
        warn(f"not made live: {reason} (to overrule: {remedy})")


def preview(found: Mapping[str, Any]) -> None:
    say(f"{found['n_rows']:,} rows")
    rows = (
        [x["name"], x["role"], x["missing"], found["levels"].get(x["name"], [])[:_MOST_ROWS]]
        for x in found["columns"]
    )
    table(["column", "role", "missing", "levels"], rows)
    _warnings(found)


def _warnings(found: Mapping[str, Any]) -> None:
    for column in found["ignored_columns"]:
        say(f"Left out {column['name']!r}: {column['reason']}")
    skipped(found.get("skipped", []))
    for warning in found["warnings"]:
        warn(warning)


def skipped(lines: list[dict[str, Any]]) -> None:
    for entry in lines[:_MOST_ROWS]:
        warn(f"line {entry['line']}: {entry['reason']}", "skipped")
    if more := len(lines[_MOST_ROWS:]):
        warn(f"{more:,} more lines; --json lists them", "skipped")


def evaluation(report: Mapping[str, Any]) -> None:
    say(f"{report['n_rows']:,} rows, of which {report['n_anomalies']:,} are anomalies")
    for version in filter(None, (report, report["other"])):
        say(
            f"{version['model']}@{version['version']}: AUROC {version['auroc']:.3f}, "
            f"average precision {version['average_precision']:.3f}"
        )
        keys = "false_alarm_rate", "false_alarms", "recall", "precision"
        table(
            keys, ([formatting.percent(point[key]) for key in keys] for point in version["rates"])
        )


def flagged_rows(scores: "Scores") -> None:
    """The most unusual of the flagged rows, first."""
    flagged = int(scores.is_anomaly.sum())
    say(f"{scores.model}@{scores.version} flags {flagged:,} of {len(scores):,} rows")
    if scores.pooled is not None and scores.pooled.any():
        say(f"{scores.pooled.sum():,} rows are of entities too little known for their own baseline")
    worst = [
        row for row in scores.p_value.argsort(kind="stable")[:_MOST_ROWS] if scores.is_anomaly[row]
    ]
    if not worst:
        return
    columns: dict[str, list[Any]] = {"row": worst}
    for name, values in scores.columns().items():
        if name == "explanation":
            # A row without values has no reason, and one with a bad cell has its error.
            main: list[Any] = [
                [] if scores.error and scores.error[row] else values[row][:1] for row in worst
            ]
            columns["main reason"] = [list(map(formatting.reason, first)) for first in main]
            columns["the row is"] = [list(map(formatting.view, first)) for first in main]
        elif name not in ("responsibilities", "is_anomaly"):
            columns[name] = [values[row] for row in worst]
    table(columns, zip(*columns.values(), strict=True))
    if flagged > len(worst):
        say(f"These are the {len(worst)} most unusual. --output FILE writes every row.")
