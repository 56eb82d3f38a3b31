"""Which models, versions and aliases exist. A version is published by its entry here."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.errors import ConflictError, UnavailableError
from app.store.database import Database
from app.store.documents import StoredSummary
from app.store.model import Change, Model
from app.store.schema import changes, models, unpublished, versions


class Unpublished(NamedTuple):
    """A file that is no version: it is still being written, or its version was deleted."""

    name: str
    version: int
    since: float


@dataclass
class Edit:
    """A model that is being changed, and the transaction that will save it."""

    model: Model
    connection: sa.Connection
    deleted: list[Unpublished] = field(default_factory=list)  # known once the edit is saved

    def add(self, version: int, checksum: int, summary: StoredSummary) -> None:
        self.model.versions[version] = checksum
        self.model.last_version = max(self.model.last_version, version)
        row = versions.insert().values(name=self.model.name, version=version)
        self.connection.execute(row.values(summary=summary.model_dump(mode="json")))

    def reserve(self, numbers: Collection[int]) -> float:
        """Record these versions' files as unpublished. Returns the time, which `confirm` needs."""
        name, since = self.model.name, time.time()
        for version in numbers:
            self.connection.execute(unpublished.delete().filter_by(name=name, version=version))
            self.connection.execute(
                unpublished.insert().values(name=name, version=version, since=since)
            )
        return since

    def confirm(self, numbers: Collection[int], since: float) -> None:
        """End the reservation of files that become versions, unless the sweep removed them."""
        name = self.model.name
        if not all(_release(self.connection, Unpublished(name, x, since)) for x in numbers):
            raise UnavailableError(f"{name} took too long to be saved. Try again")

    def has_history(self) -> bool:
        query = sa.select(changes.c.number).filter_by(name=self.model.name).limit(1)
        return self.connection.scalar(query) is not None


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def model(self, name: str) -> Model:
        """The model's state; it has no versions if the name is unknown."""
        with self._database.read() as connection:
            return _find(connection, name)

    def changed_since(self, revision: int) -> list[Model]:
        return self._models(sa.select(models.c.state).where(models.c.revision > revision))

    def names(self) -> set[str]:
        """Every name that was ever used."""
        with self._database.read() as connection:
            return set(connection.scalars(sa.select(models.c.name)))

    def unpublished(self) -> list[Unpublished]:
        with self._database.read() as connection:
            return [Unpublished(*row) for row in connection.execute(unpublished.select())]

    @contextmanager
    def discarding(self, file: Unpublished) -> Iterator[bool]:
        """Yields whether the file may be removed. Meanwhile nobody can publish it."""
        with self._database.write() as connection:
            yield _release(connection, file)

    def page(self, after: str, limit: int) -> list[Model]:
        query = sa.select(models.c.state).where(models.c.name > after, models.c.n_versions > 0)
        return self._models(query.order_by(models.c.name).limit(limit))

    def summaries(self, keys: list[tuple[str, int]]) -> dict[tuple[str, int], StoredSummary]:
        query = versions.select().where(sa.tuple_(versions.c.name, versions.c.version).in_(keys))
        with self._database.read() as connection:
            found = {(row.name, row.version): row.summary for row in connection.execute(query)}
        return {key: StoredSummary(**found[key]) for key in keys if key in found}

    def history(self, name: str, before: int | None, limit: int) -> dict[int, Change]:
        """Alias changes by their numbers, newest first."""
        query = changes.select().where(changes.c.name == name)
        if before is not None:
            query = query.where(changes.c.number < before)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(changes.c.number.desc()).limit(limit))
            return {row.number: Change(**row.change) for row in rows}

    @contextmanager
    def edit(self, name: str) -> Iterator[Edit]:
        """Change one model in one transaction. An exception undoes it all."""
        with self._database.write() as connection:
            edit = Edit(_find(connection, name), connection)
            before = set(edit.model.versions)
            yield edit
            deleted = before - set(edit.model.versions)
            since = edit.reserve(deleted)
            edit.deleted = [Unpublished(name, version, since) for version in deleted]
            _save(edit)

    def _models(self, query: sa.Select[Any]) -> list[Model]:
        with self._database.read() as connection:
            return [Model(**state) for state in connection.scalars(query)]


def check_distinct(connection: sa.Connection, name: str) -> None:
    """Refuse a new name whose folder would be another's on a disk that ignores case."""
    alike = sa.select(models.c.name).where(sa.func.lower(models.c.name) == name.lower())
    if (used := connection.scalars(alike).all()) and name not in used:
        raise ConflictError(
            f"the name {used[0]!r} has been used, and {name!r} differs from it only in case, "
            "which some disks ignore. Use that name or another"
        )


def _release(connection: sa.Connection, file: Unpublished) -> bool:
    return connection.execute(unpublished.delete().filter_by(**file._asdict())).rowcount == 1


def _find(connection: sa.Connection, name: str) -> Model:
    state = connection.scalar(sa.select(models.c.state).where(models.c.name == name))
    return Model(**state) if state else Model(name=name)


def _save(edit: Edit) -> None:
    model, execute = edit.model, edit.connection.execute
    # The clock keeps revisions growing even after the database has lost its latest writes.
    newest = edit.connection.scalar(sa.select(sa.func.max(models.c.revision))) or 0
    model.revision = max(newest + 1, time.time_ns() // 1000)
    execute(models.delete().where(models.c.name == model.name))
    execute(
        models.insert().values(
            name=model.name,
            revision=model.revision,
            n_versions=len(model.versions),
            state=model.model_dump(mode="json"),
        )
    )
    for file in edit.deleted:
        execute(versions.delete().filter_by(name=model.name, version=file.version))
    for change in model.new_changes:
        execute(changes.insert().values(name=model.name, change=change.model_dump(mode="json")))
