"""A named model: its versions, its aliases, and the rules by which they change."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from app.errors import ConflictError, NotFoundError
from app.store.names import LIVE

Cause = Literal["train", "update", "import", "request", "rollback"]
TRAIL_LENGTH = 100  # how far back rollbacks can go


class Change(BaseModel):
    """An alias was set, moved or removed."""

    alias: str
    version: int | None
    previous: int | None
    cause: Cause
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Model(BaseModel):
    """Stored as JSON, in the catalogue and in `aliases.json`."""

    name: str
    revision: int = 0  # grows with every change, across all models
    last_version: int = 0
    versions: dict[int, int] = {}  # each version's checksum
    aliases: dict[str, int] = {}
    trail: list[int] = []  # what was live before; a rollback goes to the last
    held_back: dict[int, str] = {}  # why, for each version that was refused and never made live
    interventions: int = 0  # how often `live` was moved by anything but a job
    new_changes: list[Change] = Field(default=[], exclude=True)  # for the catalogue to record

    def require(self) -> "Model":
        if not self.versions:
            raise NotFoundError(f"there is no model {self.name!r}")
        return self

    def resolve(self, target: int | str) -> int:
        """The version that a number or an alias stands for."""
        self.require()
        version = self.aliases.get(target) if isinstance(target, str) else target
        if version is None or version not in self.versions:
            raise NotFoundError(
                f"there is no {self.name}@{target}; "
                f"the newest version is {self.name}@{max(self.versions)}"
            )
        return version

    def aliases_of(self, version: int) -> list[str]:
        return sorted(alias for alias, target in self.aliases.items() if target == version)

    @property
    def n_held_back(self) -> int:
        """How many versions newer than the live one were held back."""
        return sum(version > self.aliases.get(LIVE, 0) for version in self.held_back)

    def expect(self, alias: str, version: int | None) -> None:
        """Refuse to go on unless `alias` points to `version`. 0 is unset, and None anything."""
        actual = self.aliases.get(alias, 0)
        if version not in (None, actual):
            state = f"version {actual}" if actual else "unset"
            raise ConflictError(f"{self.name}@{alias} is {state}, but {version} was expected")

    def set_alias(self, alias: str, version: int, cause: Cause) -> None:
        previous = self.aliases.get(alias)
        if self.resolve(version) == previous:
            return
        self.aliases[alias] = version
        self.new_changes.append(
            Change(alias=alias, version=version, previous=previous, cause=cause)
        )
        if alias == LIVE:
            self.held_back.pop(version, None)
            self.interventions += cause not in ("train", "update")
            if previous and cause != "rollback":
                self.trail = [*self.trail, previous][-TRAIL_LENGTH:]

    def remove_alias(self, alias: str) -> None:
        previous = self.resolve(alias)
        if alias == LIVE:
            raise ConflictError("the alias live can be moved, but not removed")
        del self.aliases[alias]
        self.new_changes.append(
            Change(alias=alias, version=None, previous=previous, cause="request")
        )

    def roll_back(self) -> None:
        """Make live what was live before. Done again, it goes further back."""
        self.require()
        if not self.trail:
            raise ConflictError(f"{self.name} has no earlier live version to roll back to")
        self.set_alias(LIVE, self.trail.pop(), "rollback")
        self._trim_trail()

    def delete(self, version: int) -> None:
        if aliases := self.aliases_of(version):
            raise ConflictError(
                f"{self.name}@{version} is in use as {', '.join(aliases)}: move the alias first, "
                "or delete the whole model with all=true (--all)"
            )
        del self.versions[version]
        self.held_back.pop(version, None)
        self.trail = [earlier for earlier in self.trail if earlier != version]
        self._trim_trail()

    def delete_all(self) -> None:
        self.new_changes += [
            Change(alias=alias, version=None, previous=previous, cause="request")
            for alias, previous in self.require().aliases.items()
        ]
        self.versions, self.aliases, self.held_back, self.trail = {}, {}, {}, []

    def retain(self, count: int) -> None:
        """Delete all but the newest `count` versions, the aliased ones and the rollback target."""
        spared = {*self.aliases.values(), *self.trail[-1:]}
        for version in set(sorted(self.versions)[:-count]) - spared:
            self.delete(version)

    def _trim_trail(self) -> None:
        """A rollback must change something, so the trail never ends at the live version."""
        while self.trail and self.trail[-1] == self.aliases.get(LIVE):
            self.trail.pop()
