"""A model's versions, and moving its live one."""

from typing import Annotated

from fastapi import APIRouter, Form
from starlette.requests import Request
from starlette.responses import Response

from app.errors import ConflictError
from app.store.names import LIVE
from app.web.context import Current
from app.web.pages.render import page, redirect
from app.web.parameters import After

router = APIRouter()

Version = Annotated[int, Form()]
_HISTORY_LENGTH = 20


@router.get("/models/{name}/versions")
def list_versions(request: Request, name: str, context: Current, after: After = None) -> Response:
    versions = context.service.versions
    found = versions.list_versions(name, after, newest_first=True)
    return page(
        request,
        "versions.html",
        state=context.service.store.catalogue.model(name),
        versions=found,
        history=versions.history(name, limit=_HISTORY_LENGTH),
    )


@router.post("/models/{name}/promote")
def promote(request: Request, name: str, version: Version, context: Current) -> Response:
    context.service.versions.set_alias(name, LIVE, version)
    return redirect(request, f"/models/{name}/versions")


@router.post("/models/{name}/rollback")
def roll_back(
    request: Request, name: str, expected: Version, version: Version, context: Current
) -> Response:
    """Only from the version that the page showed, so that a double click goes back once."""
    try:
        context.service.versions.rollback(name, expected)
    except ConflictError:
        if context.service.store.catalogue.model(name).aliases.get(LIVE) != version:
            raise
    return redirect(request, f"/models/{name}/versions")
