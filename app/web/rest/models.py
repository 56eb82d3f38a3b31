"""Models, their versions and their aliases."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from starlette.requests import Request

from app.store.documents import ModelDocument
from app.store.model import Change
from app.usecases import resources
from app.usecases.job_requests import Promote
from app.usecases.resources import Page
from app.web import openapi
from app.web.body import receive
from app.web.context import Current
from app.web.parameters import After, Limit, Name, Ref, only
from app.web.rest.schemas import AliasRequest, Features, RollbackRequest

# Deleting has its own heading, so that the examples still work when run from top to bottom.
router, deleting = (APIRouter(prefix="/v1/models", tags=[x]) for x in ("Models", "Deleting"))

Alias = Annotated[str, Path(openapi_examples={"canary": Example(value="canary")})]
DeletedRef = Annotated[
    str,
    Path(
        description="name@3, or name with all.",
        openapi_examples={"second": Example(value="geyser@2")},
    ),
]


@router.get("")
def list_models(
    context: Current, after: After = None, limit: Limit = 100
) -> Page[resources.ModelSummary]:
    return context.service.versions.list_models(after, limit)


@router.get("/{ref}")
def get_model(request: Request, ref: Ref, context: Current) -> resources.ModelVersion | Features:
    """A version's parameters and how it was fitted. A key that only scores gets its features."""
    if request.state.full_access:
        return context.service.versions.get(ref)
    model = context.service.registry.load(ref)
    return Features(name=model.name, version=model.version, features=list(model.detector.features))


@router.get("/{name}/versions")
def list_versions(
    name: Name, context: Current, after: After = None, limit: Limit = 100
) -> Page[resources.VersionSummary]:
    """Oldest first."""
    return context.service.versions.list_versions(name, after, limit)


@router.put(
    "/{name}/aliases/{alias}", openapi_extra=openapi.takes_json(AliasRequest, first={"version": 1})
)
async def set_alias(
    request: Request, name: Name, alias: Alias, context: Current
) -> resources.Aliases:
    """Point an alias at a version. The alias `live` is what a bare name means."""
    change = AliasRequest.parse((await receive(request, context.document_limits)).options())
    set_alias = context.service.versions.set_alias
    return await run_in_threadpool(set_alias, name, alias, change.version, change.expected)


@router.post("/{name}/rollback", openapi_extra=openapi.takes_json(RollbackRequest, always={}))
async def rollback(request: Request, name: Name, context: Current) -> resources.Aliases:
    """Make the version that was live before this one live again."""
    change = RollbackRequest.parse((await receive(request, context.document_limits)).options())
    return await run_in_threadpool(context.service.versions.rollback, name, change.expected)


@router.get("/{name}/history")
def list_alias_changes(
    name: Name, context: Current, after: After = None, limit: Limit = 100
) -> Page[Change]:
    """Newest first."""
    return context.service.versions.history(name, after, limit)


@router.get("/{ref}/export")
def export_model(ref: Ref, context: Current) -> ModelDocument:
    """A version as a JSON document, which `import` takes."""
    return context.service.versions.export(ref)


@router.post(
    "/{name}/import",
    status_code=201,
    dependencies=only("promote"),
    openapi_extra=openapi.takes_json(ModelDocument),
)
async def import_model(
    request: Request, name: Name, context: Current, promote: Promote = "auto"
) -> resources.Imported:
    """Check an exported document, and store it as a new version."""
    body, versions = await receive(request, context.settings.limits), context.service.versions
    return await context.plane.run(
        request, name, lambda: versions.import_(name, body.document(), promote)
    )


@deleting.delete("/{name}/aliases/{alias}", status_code=204, dependencies=only())
def delete_alias(name: Name, alias: Alias, context: Current) -> None:
    context.service.versions.remove_alias(name, alias)


@deleting.delete("/{ref}", status_code=204, dependencies=only("all"))
def delete_model(
    ref: DeletedRef,
    context: Current,
    everything: Annotated[bool, Query(alias="all", description="Delete the whole model.")] = False,
) -> None:
    """Delete one version, as `name@3`, unless an alias points to it."""
    context.service.versions.delete(ref, everything)
