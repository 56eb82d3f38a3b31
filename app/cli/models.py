"""Commands that look at models and jobs, and move aliases."""

from itertools import islice
from typing import Annotated, Any

import typer

from app.cli import display
from app.cli.exits import connected
from app.cli.flags import Json, Ref, Url

Expected = Annotated[
    int | None, typer.Option(help="Refuse unless the alias is at this version now.")
]


def list_(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List the models, or the versions of one."""
    with connected(url) as client:
        items = client.versions(name) if name else client.models()
        columns = ("tags", "held_back") if name else ("n_held_back",)
        display.listing(
            items, as_json, "name", "version", "aliases", "n_components", "created_at", *columns
        )


def show(ref: Ref, url: Url = None, as_json: Json = False) -> None:
    """Show a model version."""
    with connected(url) as client:
        found = client.model(ref)
    (display.json if as_json else display.model)(found)
    display.held_back(found)


def promote(
    name: Annotated[str, typer.Argument(help="name, or name@3 in place of VERSION.")],
    version: Annotated[int | None, typer.Argument()] = None,
    alias: str = "live",
    expected: Expected = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Make a version live, or point another alias at it."""
    if ("@" in name) == (version is not None):
        raise typer.BadParameter("give either NAME VERSION or NAME@VERSION")
    with connected(url) as client:
        number = client.model(name)["version"] if version is None else version
        _moved(client.promote(name.partition("@")[0], number, alias, expected), alias, as_json)


def rollback(name: str, expected: Expected = None, url: Url = None, as_json: Json = False) -> None:
    """Make the previous live version live again."""
    with connected(url) as client:
        _moved(client.rollback(name, expected), "live", as_json)


def delete(
    ref: Annotated[str, typer.Argument(help="name@3, or name with --all.")],
    everything: Annotated[bool, typer.Option("--all", help="Delete the whole model.")] = False,
    url: Url = None,
) -> None:
    """Delete a version, or a whole model."""
    with connected(url) as client:
        client.delete(ref, everything)
    display.say(f"Deleted {ref}")


def jobs(
    limit: Annotated[int, typer.Option(min=1)] = 20, url: Url = None, as_json: Json = False
) -> None:
    """List the newest jobs."""
    with connected(url) as client:
        display.listing(islice(client.jobs(), limit), as_json, "id", "name", "status", "created_at")


def cancel(job: str, url: Url = None, as_json: Json = False) -> None:
    """Cancel a job."""
    with connected(url) as client:
        found = client.cancel(job)
    if as_json:
        return display.json(found)
    return display.say(f"Job {found['id']} is {found['status']}")


def _moved(model: dict[str, Any], alias: str, as_json: bool) -> None:
    if as_json:
        return display.json(model)
    return display.say(f"{model['name']}@{alias} is now version {model['aliases'][alias]}")
