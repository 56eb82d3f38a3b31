"""Listing, reading, aliasing, deleting, exporting and importing versions."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import ValidationError

import gmm
from app.errors import InvalidError, UnavailableError
from app.settings import Settings
from app.store.catalogue import Edit
from app.store.documents import ModelDocument, Origin
from app.store.model import Change, Model
from app.store.names import LIVE, Ref, check_alias, check_name
from app.store.queue import abandon_jobs
from app.store.registry import Registry
from app.store.store import Store
from app.telemetry.metrics import RolloutState
from app.usecases import rollout
from app.usecases.job_requests import Promote, check_detector
from app.usecases.resources import (
    Aliases,
    Imported,
    ModelSummary,
    ModelVersion,
    Page,
    VersionSummary,
    cursor,
    page,
    version_state,
)


@dataclass(frozen=True)
class Versions:
    """A `ref` is name, name@3 or name@alias. `after` and `limit` select a page."""

    store: Store
    registry: Registry
    settings: Settings
    _trained_at: dict[tuple[str, int], datetime] = field(default_factory=dict, init=False)

    def list_models(self, after: str | None = None, limit: int = 100) -> Page[ModelSummary]:
        models = self.store.catalogue.page(check_name(after) if after else "", limit + 1)
        shown = {(m.name, m.aliases.get(LIVE, max(m.versions))): m for m in models}
        found = {
            name: ModelSummary(
                name=name,
                version=version,
                aliases=shown[name, version].aliases,
                n_versions=len(shown[name, version].versions),
                n_held_back=shown[name, version].n_held_back,
                **dict(summary),
            )
            for (name, version), summary in self.store.catalogue.summaries(list(shown)).items()
        }
        return page(found, limit)

    def list_versions(
        self, name: str, after: str | None = None, limit: int = 100, newest_first: bool = False
    ) -> Page[VersionSummary]:
        model, start = self._model(name), cursor(after)
        numbers = sorted(model.versions, reverse=newest_first)
        if start is not None:
            numbers = [x for x in numbers if (x < start if newest_first else x > start)]
        stored = self.store.catalogue.summaries([(model.name, x) for x in numbers[: limit + 1]])
        found = {
            version: VersionSummary(**dict(version_state(model, version)), **dict(summary))
            for (_, version), summary in stored.items()
        }
        return page(found, limit)

    def rollouts(self) -> list[RolloutState]:
        """Each model's state as this process serves it. In an outage, an age may be unknown."""
        models = self.registry.models()
        live = {model.name: (model.name, model.aliases.get(LIVE, 0)) for model in models}
        if new := [key for key in live.values() if key[1] and key not in self._trained_at]:
            with suppress(UnavailableError):
                for key, summary in self.store.catalogue.summaries(new).items():
                    self._trained_at[key] = summary.created_at
        return [
            RolloutState(m.name, m.aliases, self._trained_at.get(live[m.name]), m.n_held_back)
            for m in models
        ]

    def history(self, name: str, after: str | None = None, limit: int = 100) -> Page[Change]:
        model = self._model(name)
        return page(self.store.catalogue.history(model.name, cursor(after), limit + 1), limit)

    def get(self, ref: str) -> ModelVersion:
        loaded = self.registry.load(ref)
        return ModelVersion.of(loaded, self.registry.model(loaded.name))

    def delete(self, ref: str, everything: bool = False) -> None:
        name, target = Ref.parse(ref)
        if everything != (ref == name):
            raise InvalidError(
                f"delete one version as {name}@3, "
                f"or the whole model as {name} with all=true (--all)"
            )
        with self._editing(name) as edit:
            if everything:
                edit.model.delete_all()
                abandon_jobs(edit.connection, name)
            else:
                edit.model.delete(edit.model.resolve(target))

    def set_alias(
        self, name: str, alias: str, version: int, expected: int | None = None
    ) -> Aliases:
        check_alias(alias)
        self._check_loadable(self._model(name), version)
        with self._editing(name) as edit:
            edit.model.expect(alias, expected)
            edit.model.set_alias(alias, version, "request")
        return Aliases.of(edit.model)

    def remove_alias(self, name: str, alias: str) -> None:
        with self._editing(name) as edit:
            edit.model.remove_alias(check_alias(alias))

    def rollback(self, name: str, expected: int | None = None) -> Aliases:
        if (model := self._model(name)).trail:
            self._check_loadable(model, model.trail[-1])
        with self._editing(name) as edit:
            edit.model.require().expect(LIVE, expected)
            edit.model.roll_back()
        return Aliases.of(edit.model)

    def export(self, ref: str) -> ModelDocument:
        loaded = self.registry.load(ref)
        return ModelDocument.of(loaded.detector, loaded.origin)

    def import_(self, name: str, document: Any, promote: Promote = "auto") -> Imported:
        model = self.store.catalogue.model(check_name(name))
        candidate = rollout.Candidate(*self._unpack(document), promote)
        # An export holds no rows, so the model's own draws stand in for them.
        draws, _ = candidate.detector.sample(1000, seed=0)
        candidate.review(rollout.LiveVersion.of(self.store, model), draws, None)
        with rollout.publishing(
            self.store, name, candidate, "import", model.interventions, self.settings.keep_versions
        ) as (_, outcome):
            pass
        self.registry.sync()
        return Imported.of(
            self.registry.load(f"{name}@{outcome.version}"),
            self.registry.model(name),
            promoted=outcome.promoted,
        )

    def _unpack(self, document: Any) -> tuple[gmm.Detector, Origin]:
        try:
            export = ModelDocument.model_validate(document)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:5])
            raise InvalidError(f"this is not an exported model ({'; '.join(faults)})") from None
        detector = gmm.Detector.from_dict(export.detector)
        check_detector(detector, self.settings)
        # The rest of its origin is about the service that it came from.
        return detector, Origin(**export.origin.model_dump(exclude={"created_at", "updated_from"}))

    def _model(self, name: str) -> Model:
        return self.store.catalogue.model(check_name(name)).require()

    def _check_loadable(self, model: Model, version: int) -> None:
        """Load a version before an alias moves to it, so that a damaged one takes no traffic."""
        self.registry.load(f"{model.name}@{model.resolve(version)}")
        # This worker may have had it in memory, but the others need the file.
        with suppress(UnavailableError):
            self.store.model_files.read(model.name, version, model.versions[version])

    @contextmanager
    def _editing(self, name: str) -> Iterator[Edit]:
        """An edit that this process serves as soon as it returns."""
        with self.store.edit(check_name(name)) as edit:
            yield edit
        self.registry.sync()
