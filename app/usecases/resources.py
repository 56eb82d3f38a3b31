"""The API's resources: what callers see of models, versions and jobs."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, Field

import gmm
from app import tables
from app.errors import InvalidError, ServiceError
from app.store.documents import StoredSummary
from app.store.model import Model
from app.store.names import LIVE, NUMBER
from app.store.registry import LoadedModel
from app.usecases.job_requests import JobKind

T = TypeVar("T")
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Skipped = Annotated[list[tables.Skipped], Field(description="The file's lines that are no row.")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass this as `after` for the next page.")


def page(found: Mapping[Any, T], limit: int) -> Page[T]:
    """A page from up to `limit + 1` items by their cursors; an extra one means that more follow."""
    shown = dict(islice(found.items(), limit))
    more = len(found) > limit
    return Page(items=list(shown.values()), next=str(list(shown)[-1]) if more else None)


def cursor(after: str | None) -> int | None:
    if after is not None and not NUMBER.fullmatch(after):
        raise InvalidError("after must be the `next` of the previous page")
    return None if after is None else int(after)


class Named(BaseModel):
    """As the last base class, it puts these fields first."""

    name: str
    version: int


class VersionState(Named):
    """What can change about a version."""

    aliases: list[str]
    held_back: str | None = Field(description="Why it was not made live, until it is.")


def version_state(model: Model, version: int) -> VersionState:
    aliases, held_back = model.aliases_of(version), model.held_back.get(version)
    return VersionState(name=model.name, version=version, aliases=aliases, held_back=held_back)


class VersionSummary(StoredSummary, VersionState):
    """A version in a list."""


class Aliases(BaseModel):
    name: str
    version: int | None = Field(description="The live version.")
    aliases: dict[str, int]

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(name=model.name, version=model.aliases.get(LIVE), aliases=model.aliases)


class ModelSummary(StoredSummary, Named):
    """A model, described by its live version or, if it has none, by its newest."""

    aliases: dict[str, int]
    n_versions: int
    n_held_back: int = Field(description="Held-back versions that are newer than the live one.")


class ModelVersion(gmm.Description, VersionState):
    created_at: datetime
    tags: dict[str, str]
    updated_from: int | None = Field(description="The version that was updated to make this one.")
    ignored_columns: list[tables.IgnoredColumn]
    skipped: Skipped

    @classmethod
    def of(cls, loaded: LoadedModel, model: Model, **more: Any) -> Self:
        description, origin = loaded.detector.describe(), loaded.origin
        fields = dict(description) | dict(origin)
        fields["warnings"] = [*description.warnings, *origin.warnings]
        fields["ignored_columns"] = [
            {"name": name, "reason": reason} for name, reason in origin.ignored_columns.items()
        ]
        return cls(**(fields | dict(version_state(model, loaded.version)) | more))


class Promotion(BaseModel):
    promoted: bool = Field(default=False, description="Whether the version was made live.")
    held_back: str | None = Field(default=None, description="Why not, if that was asked for.")


class Imported(ModelVersion, Promotion):
    """An imported version."""


class Failure(BaseModel):
    """Why a job failed, in the fields of a problem document."""

    status: int
    title: str
    detail: str
    row: int | None = None
    column: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, error: ServiceError | gmm.GMMError) -> Self:
        kind = type(error) if isinstance(error, ServiceError) else InvalidError
        return cls(
            status=kind.status,
            title=kind.title,
            detail=str(error).encode(errors="replace").decode(),
            row=getattr(error, "row", None),
            column=getattr(error, "column", None),
            line=getattr(error, "line", None),
        )


class Progress(BaseModel):
    stage: str | None = None
    iteration: int | None = None
    log_likelihood: float | None = None


class Outcome(Promotion):
    """How a job ended."""

    error: Failure | None = None
    version: int | None = Field(default=None, description="The version that the job made.")
    warnings: list[str] = Field(default=[], description="From comparing it with the live one.")
    skipped: Skipped = []
    preview: tables.Preview | None = Field(default=None, description="The answer to dry_run.")


class JobState(BaseModel):
    id: str
    kind: JobKind
    name: str
    status: JobStatus
    progress: Progress


class Job(Outcome, JobState):
    """A training or an update."""

    model: ModelVersion | None = None
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
