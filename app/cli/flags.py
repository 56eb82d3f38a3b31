"""Flags made from the one definition of each option, and those that many commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from app.tables.options import query_options
from gmm.options import StrictModel

Command = TypeVar("Command", bound=Callable[..., None])

Url = Annotated[
    str | None, typer.Option(envvar="GMM_URL", help="The service. Default: http://127.0.0.1:8000")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Ref = Annotated[str, typer.Argument(help="name (its live version), name@3 or name@alias.")]


def takes(model: type[StrictModel], panel: str, *only: str) -> Callable[[Command], Command]:
    """Give a command with `**flags` one flag for each of the model's fields."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [x for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        for name in only or model.model_fields:
            flag = _flag(name, model.model_fields[name], panel)
            command.__annotations__[name] = flag.annotation
            parameters.append(flag)
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return extend


def _flag(name: str, field: FieldInfo, panel: str) -> inspect.Parameter:
    kind: Any = list[str]  # read as in a query, so a list may also be given by repeating the flag
    if field.annotation in (bool, bool | None):
        kind = bool
    default = str(field.default).lower() if field.default not in (None, []) else False
    metavar = "NAME" if name.endswith("_column") else "VALUE"
    if get_origin(field.annotation) is list or name == "features":
        metavar = "NAMES"
    option = typer.Option(
        help=f"{field.description} {_choices(field)}",
        show_default=default,
        rich_help_panel=panel,
        metavar=None if kind is bool else metavar,
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _choices(field: FieldInfo) -> str:
    parts = [field.annotation, *get_args(field.annotation)]
    names = [x for part in parts if get_origin(part) is Literal for x in get_args(part)]
    return f"Choices: {', '.join(map(repr, names))}." if len(names) > 2 else ""


def parse(flags: dict[str, Any], *models: type[StrictModel]) -> dict[str, Any]:
    """The flags that were given, as options. A mistake shows here, before any upload."""
    options = query_options(
        (name, str(text))
        for name, value in flags.items()
        if value is not None
        for text in (value if isinstance(value, list) else [value])
    )
    for model in models:
        model.parse({name: options[name] for name in options if name in model.model_fields})
    return options
