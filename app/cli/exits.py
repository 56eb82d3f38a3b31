"""Exit codes, and failures as one line on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, NoReturn

import typer
from pydantic import ValidationError

from app.cli import display
from app.errors import ServiceError
from gmm.errors import GMMError

if TYPE_CHECKING:
    from gmm_client import Client


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2  # as for a mistake in the command line
    NOT_FOUND = 3
    DENIED = 4
    UNAVAILABLE = 5
    ANOMALIES = 6


_BY_STATUS: dict[int | None, Exit] = {
    **dict.fromkeys([400, 413, 415, 422], Exit.BAD_INPUT),
    404: Exit.NOT_FOUND,
    **dict.fromkeys([401, 403], Exit.DENIED),
    **dict.fromkeys([None, 429, 502, 503, 504], Exit.UNAVAILABLE),
}


def fail(message: str, status: int | None) -> NoReturn:
    display.warn(message, "error")
    raise typer.Exit(_BY_STATUS.get(status, Exit.FAILED))


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        fail(str(error), error.status)
    except BrokenPipeError:  # `gmm … | head`, which Typer ends quietly
        raise
    except (GMMError, OSError, ValidationError) as error:
        fail(" ".join(str(error).split()), 422)


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    from gmm_client import Client, ClientError

    try:
        with reported(), Client(url) as client:
            yield client
    except ClientError as error:
        fail(str(error), error.status)
