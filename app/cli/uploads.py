"""Commands that send a file of rows."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app import tables
from app.cli import display, flags
from app.cli.exits import Exit, connected
from app.cli.flags import Json, Ref, Url
from app.usecases.inputs import READING, ROLES, inputs_of
from app.usecases.job_requests import TrainOptions
from app.usecases.options import EvaluateOptions, ScoreOptions

if TYPE_CHECKING:
    from gmm_client import Client, Job

_FILE = typer.Argument(
    exists=True,
    dir_okay=False,
    allow_dash=True,
    help="CSV, xlsx, JSON, JSON Lines, Parquet or npy, by extension; .gz too. - is CSV on stdin.",
)
_OUTPUT_TYPES = {
    ".csv": tables.CSV,
    ".json": tables.JSON,
    ".parquet": tables.PARQUET,
    ".npz": tables.NPZ,
}


@flags.takes(READING, "Reading the file")
@flags.takes(ROLES, "Columns")
@flags.takes(inputs_of(TrainOptions, but=[*ROLES, *READING, "dry_run"]), "Training")
def train(
    name: str,
    file: Annotated[Path | None, _FILE] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how columns are read.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the job to end.")] = True,
    url: Url = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Fit a new version of the model NAME to the rows in FILE."""
    if (file is None) == (not given["source"]):
        raise typer.BadParameter("give either FILE or --source")
    with connected(url) as client, _rereadable(file) as path:
        options = flags.parse(given, TrainOptions, tables.TableOptions)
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
    if job["held_back"]:
        display.held_back(job["model"])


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


@flags.takes(READING, "Reading the file")
@flags.takes(inputs_of(ScoreOptions), "Scoring")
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
        options = flags.parse(given, ScoreOptions, tables.TableOptions)
        if "outputs" in options and (fail_on_anomaly or not (as_json or output)):
            raise typer.BadParameter(
                "--outputs is for --output or --json, without --fail-on-anomaly"
            )
        if options.get("explain") and not (as_json or output):
            options["explain"] = "flagged"  # no other row is shown
        with display.progress() as bar:
            task = bar.add_task("scoring", total=None)
            scores = client.score(
                ref,
                path,
                on_progress=lambda done: bar.update(task, description=f"{done:,} rows scored"),
                **options,
            )
        about, columns = {"model": scores.model, "version": scores.version}, scores.columns()
        if output and not to_stdout:
            output.write_bytes(tables.write(_OUTPUT_TYPES[output.suffix.lower()], about, columns))
    display.skipped(scores.skipped)
    if as_json:
        display.json(about | columns | ({"skipped": scores.skipped} if scores.skipped else {}))
    elif to_stdout:
        sys.stdout.buffer.write(tables.write(tables.CSV, about, columns))
    else:
        display.flagged_rows(scores)
    if fail_on_anomaly and scores.is_anomaly.any():
        raise typer.Exit(Exit.ANOMALIES)


@flags.takes(READING, "Reading the file")
@flags.takes(inputs_of(EvaluateOptions, but=["labels"]), "Evaluation")
def evaluate(
    ref: Ref, file: Annotated[Path, _FILE], url: Url = None, as_json: Json = False, **given: Any
) -> None:
    """Show what each false-alarm rate would catch among the labelled rows in FILE."""
    with connected(url) as client, _rereadable(file) as path:
        report = client.evaluate(
            ref, path, **flags.parse(given, EvaluateOptions, tables.TableOptions)
        )
    display.skipped(report.get("skipped", []))
    (display.json if as_json else display.evaluation)(report)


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
