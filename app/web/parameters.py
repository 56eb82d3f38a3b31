"""Path and query parameters that several routes share."""

from typing import Annotated

from fastapi import Path, Query
from fastapi.openapi.models import Example

_GEYSER = {"geyser": Example(value="geyser")}

Name = Annotated[str, Path(description="The model's name.", openapi_examples=_GEYSER)]
Ref = Annotated[
    str,
    Path(description="name (its live version), name@3 or name@alias.", openapi_examples=_GEYSER),
]
After = Annotated[str | None, Query(description="The previous page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="Most items on a page.")]
