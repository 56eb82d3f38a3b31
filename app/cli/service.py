"""Commands that run the service itself. Each imports it only when called."""

import sys
from typing import Annotated

import typer

from app.cli.exits import reported


def serve(
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs a key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Scoring processes.")] = 1,
) -> None:
    """Start the whole service."""
    _refuse_windows()
    from app.serve import serve

    serve(host, port, workers)


def worker() -> None:
    """Run training jobs from the shared catalogue, without serving HTTP."""
    _refuse_windows()
    from app.service import work

    with reported():
        work()


def backup(folder: str) -> None:
    """Copy the catalogue and every model version to FOLDER."""
    from app.settings import Settings
    from app.usecases.backup import back_up

    with reported():
        print(f"Copied {back_up(Settings(), folder)} versions to {folder}")


def restore(
    folder: str,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Take what is whole of a backup that is not.")
    ] = False,
) -> None:
    """Add the models in the backup FOLDER that the store lacks. Others stay as they are."""
    from app.settings import Settings
    from app.usecases.backup import restore

    with reported():
        count = restore(Settings(), folder, skip_damaged)
    why = "" if count else ": the store has a model of each name already"
    print(f"Restored {count} versions from {folder}{why}")


def _refuse_windows() -> None:
    if sys.platform == "win32":
        sys.exit(
            "The service runs on Linux and macOS. On Windows, run it in WSL 2 or with "
            "`docker compose up`. The library, the client and the other commands need neither."
        )
