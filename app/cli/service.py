"""Commands that run the service itself. Each imports it only when called."""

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
    from app.serve import serve

    serve(host, port, workers)


def worker() -> None:
    """Run training jobs from the shared catalogue, without serving HTTP."""
    from app.service import work

    with reported():
        work()


def backup(folder: str) -> None:
    """Copy the catalogue and every model version to FOLDER."""
    from app.settings import Settings
    from app.usecases.backup import back_up

    with reported():
        print(f"Copied {back_up(Settings(), folder)} versions to {folder}")


def restore(folder: str) -> None:
    """Add the models in the backup FOLDER that the store lacks. Others stay as they are."""
    from app.settings import Settings
    from app.usecases.backup import restore

    with reported():
        count = restore(Settings(), folder)
    why = "" if count else ": the store has a model of each name already"
    print(f"Restored {count} versions from {folder}{why}")
