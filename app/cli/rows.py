"""Commands that send a file of rows."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from app import tables
from app.cli import display, flags
from app.cli.exits import Exit, connected
from app.cli.flags import Json, Ref, Url
from gmm.detection.options import DetectorOptions

if TYPE_CHECKING:
    from gmm_client import Client, Job

_FILE = typer.Argument(
    exists=True,
    dir_okay=False,
    allow_dash=True,
    help="CSV, JSON, JSON Lines, Parquet or npy, by extension; .gz too. - reads CSV from stdin.",
)
_OUTPUT_TYPES = {
    ".csv": tables.CSV,
    ".json": tables.JSON,
    ".parquet": tables.PARQUET,
    ".npz": tables.NPZ,
}
_READING = ("features", "id_column", "delimiter", "decimal", "header")


@flags.takes(tables.TableOptions, "Columns")
@flags.takes(DetectorOptions, "Fitting")
def train(
    name: str,
    file: Annotated[Path | None, _FILE] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(help="Files that the service reads itself, in place of FILE."),
    ] = None,
    promote: Annotated[
        Literal["auto", "true", "false"],
        typer.Option(help="Make the version live; auto does unless it departs sharply from that."),
    ] = "auto",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how columns are read.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the job to end.")] = True,
    url: Url = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Fit a new version of the model NAME to the rows in FILE."""
    if (file is None) == (not source):
        raise typer.BadParameter("give either FILE or --source")
    with connected(url) as client, _rereadable(file) as path:
        given |= {"promote": promote, "source": source or None}
        options = flags.parse(given, DetectorOptions, tables.TableOptions)
        if dry_run:
            (display.json if as_json else display.preview)(client.preview(name, path, **options))
            return
        job = _train(client, name, path, options, wait)
    if as_json:
        display.json(job)
    elif not wait:
        display.say(f"Job {job['id']} is {job['status']}")
    else:
        display.model(job["model"])
        for warning in job["warnings"]:
            display.warn(warning)
    if job["held_back"]:
        remedy = f"gmm promote {name} {job['model']['version']}"
        display.warn(f"not made live: {job['held_back']} (to overrule: {remedy})")


def _train(
    client: "Client", name: str, path: Path | None, options: dict[str, Any], wait: bool
) -> "Job":
    with display.progress() as bar:
        task = bar.add_task("uploading", total=None)

        def show(job: "Job") -> None:
            stage, iteration = job["progress"]["stage"], job["progress"]["iteration"]
            detail = f", iteration {iteration}" if iteration else ""
            bar.update(task, description=f"{stage or job['status']}{detail}")

        job = client.train(name, path, wait=False, **options)
        try:
            return client.wait(job, show) if wait else job
        except KeyboardInterrupt:  # or a version that nobody waits for would go live
            display.warn(f"job {job['id']}: {client.cancel(job['id'])['status']}")
            raise


@flags.takes(tables.TableOptions, "Columns", *_READING)
def score(
    ref: Ref,
    file: Annotated[Path, _FILE],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            help="Write every score: .csv, .json, .parquet, .npz, or - for CSV.",
        ),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why rows are unusual.")] = False,
    false_alarm_rate: Annotated[float | None, typer.Option(help="Default: the model's.")] = None,
    fail_on_anomaly: Annotated[
        bool, typer.Option("--fail-on-anomaly", help="Exit with 6 if a row is flagged.")
    ] = False,
    url: Url = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Score the rows in FILE, and show those that are flagged."""
    to_stdout = output == Path("-")
    if output and not to_stdout and output.suffix.lower() not in _OUTPUT_TYPES:
        raise typer.BadParameter(f"--output must end in one of {', '.join(_OUTPUT_TYPES)}")
    if output and output.exists() and file.exists() and output.samefile(file):
        raise typer.BadParameter("--output would overwrite FILE")
    with connected(url) as client, _rereadable(file) as path:
        options = flags.parse(given, tables.TableOptions)
        with display.progress() as bar:
            task = bar.add_task("scoring", total=None)
            scores = client.score(
                ref,
                path,
                explain=explain or None,
                false_alarm_rate=false_alarm_rate,
                on_progress=lambda done: bar.update(task, description=f"{done:,} rows scored"),
                **options,
            )
        about, columns = {"model": scores.model, "version": scores.version}, scores.columns()
        if output and not to_stdout:
            output.write_bytes(tables.write(_OUTPUT_TYPES[output.suffix.lower()], about, columns))
    if as_json:
        display.json(about | columns)
    elif to_stdout:
        sys.stdout.buffer.write(tables.write(tables.CSV, about, columns))
    else:
        display.flagged_rows(scores)
    if fail_on_anomaly and scores.is_anomaly.any():
        raise typer.Exit(Exit.ANOMALIES)


@contextmanager
def _rereadable(file: Path | None) -> Iterator[Path | None]:
    """A pipe is copied to a file first, so that a retry can send it again."""
    if file is None or (file != Path("-") and file.is_file()):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows" + "".join(file.suffixes))
        source = nullcontext(sys.stdin.buffer) if file == Path("-") else file.open("rb")
        with source as pipe, copy.open("wb") as target:
            shutil.copyfileobj(pipe, target)
        yield copy
