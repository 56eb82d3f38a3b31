"""Flags made from the one definition of each option, and those that many commands share."""

import inspect
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from app.usecases import inputs
from app.usecases.inputs import Input
from gmm.options import StrictModel

Function = TypeVar("Function", bound=Callable[..., None])

Url = Annotated[
    str | None, typer.Option(envvar="GMM_URL", help="The service. Default: http://127.0.0.1:8000")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Ref = Annotated[str, typer.Argument(help="name (its live version), name@3 or name@alias.")]


class Command(TyperCommand):
    """`--explain` alone means `--explain true`. Typer has no flags whose value is optional."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values = ("true", "false", "flagged")
        completed = [
            "--explain=true" if word == "--explain" and following not in values else word
            for word, following in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, completed)


def takes(options: Mapping[str, Input], panel: str) -> Callable[[Function], Function]:
    """Give a command with `**flags` one flag for each of `options`."""

    def extend(command: Function) -> Function:
        signature = inspect.signature(command)
        parameters = [x for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        for option in options.values():
            flag = _flag(option, panel)
            command.__annotations__[option.name] = flag.annotation
            parameters.append(flag)
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return extend


def _flag(option: Input, panel: str) -> inspect.Parameter:
    is_switch = option.is_closed and option.choices == ["true", "false"]
    # Others are read as in a query, so a list may also be given by repeating its flag.
    kind: Any = bool if is_switch else list[str]
    choices = f" Choices: {', '.join(map(repr, option.choices))}." * (len(option.choices) > 2)
    metavar = "NAME" if option.name.endswith("_column") else "VALUES" if option.is_list else "VALUE"
    settings = typer.Option(
        help=f"{option.field.description}{choices}",
        show_default=option.default or False,
        rich_help_panel=panel,
        metavar=None if is_switch else metavar,
    )
    annotation = Annotated[kind | None, settings]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def parse(flags: Mapping[str, Any], *models: type[StrictModel]) -> dict[str, Any]:
    """The flags that were given, as options. A mistake shows here, before any upload."""
    typed = [
        (name, inputs.to_text(text))
        for name, value in flags.items()
        if value is not None
        for text in (value if isinstance(value, list) else [value])
    ]
    return inputs.parse(typed, *models)
