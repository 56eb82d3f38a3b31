"""Path and query parameters that several routes share."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query
from fastapi.openapi.models import Example
from starlette.requests import Request

from app.errors import InvalidError

_GEYSER = {"geyser": Example(value="geyser")}

Name = Annotated[str, Path(description="The model's name.", openapi_examples=_GEYSER)]
Ref = Annotated[
    str,
    Path(description="name (its live version), name@3 or name@alias.", openapi_examples=_GEYSER),
]
Version = Annotated[
    str, Path(description="A number or an alias.", openapi_examples={"first": Example(value="1")})
]
After = Annotated[str | None, Query(description="The previous page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="Most items on a page.")]


def only(*known: str) -> list[Any]:
    """Dependencies that refuse other options, so that no write ignores `?dry_run` or a typo."""

    async def check(request: Request) -> None:
        if unknown := request.query_params.keys() - set(known):
            raise InvalidError(f"{min(unknown)}: unknown option")

    return [Depends(check)]
