"""The files and the catalogue together, and the order of writes that keeps them consistent."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

import gmm
from app.errors import ConflictError, UnavailableError
from app.settings import Settings
from app.store.catalogue import Catalogue, Edit, Unpublished, check_distinct
from app.store.database import Database, SQLite
from app.store.documents import ModelDocument, Origin, StoredSummary
from app.store.files import Files, Folder
from app.store.model import Model
from app.store.model_files import Manifest, ModelFiles

logger = logging.getLogger(__name__)

MANIFEST_HISTORY = 1000  # alias changes
ORPHAN_SECONDS = 30  # since an unpublished file was written; its writer's deadlines are shorter
_UPLOAD_SECONDS = 3600  # that a reserved file may take to appear


class Store:
    def __init__(self, settings: Settings) -> None:
        self.database = _open_database(settings)
        self.catalogue = Catalogue(self.database)
        self.files = open_files(settings.models_dir)
        self.model_files = ModelFiles(self.files)

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def publish(
        self, name: str, detector: gmm.Detector, origin: Origin
    ) -> Iterator[tuple[Edit, int]]:
        """Write a file under a fresh number, then open the edit that makes it a version."""
        data = ModelDocument.of(detector, origin).to_bytes()
        summary = StoredSummary.of(detector, origin)
        # A catalogue from an old backup knows fewer numbers than the files do.
        highest = max(self.model_files.versions(name), default=0)
        with self.catalogue.edit(name) as edit:
            check_distinct(edit.connection, name)
            version = edit.model.last_version = max(edit.model.last_version, highest) + 1
            since = edit.reserve([version])
        checksum = self.model_files.write(name, version, data)
        try:
            with self.edit(name) as edit:
                edit.confirm([version], since)
                edit.add(version, checksum, summary)
                yield edit, version
        except ConflictError:
            self._discard(Unpublished(name, version, since))
            raise

    @contextmanager
    def edit(self, name: str) -> Iterator[Edit]:
        """Change a model in the catalogue, then let its files follow."""
        with self.catalogue.edit(name) as edit:
            yield edit
        try:
            for file in edit.deleted:  # first, as the disk may be full
                self._discard(file)
            self._update_manifest(edit.model)
        except UnavailableError:  # the change itself stands
            logger.warning("the model's files lag behind", extra={"model": name}, exc_info=True)

    def sweep(self) -> None:
        """Remove the files that a crash left unpublished, or deleted but in place."""
        by_model: dict[str, list[Unpublished]] = {}
        for file in self.catalogue.unpublished():
            by_model.setdefault(file.name, []).append(file)
        for name, files in by_model.items():
            times = self.model_files.versions(name)
            idle = time.time() - max(times.get(file.version, file.since) for file in files)
            for file in files:
                if idle > (ORPHAN_SECONDS if file.version in times else _UPLOAD_SECONDS):
                    self._discard(file)

    def manifest(self, model: Model) -> Manifest:
        history = self.catalogue.history(model.name, None, MANIFEST_HISTORY)
        return Manifest(model=model, history=list(reversed(history.values())))

    def _discard(self, file: Unpublished) -> None:
        with self.catalogue.discarding(file) as is_unpublished:
            if is_unpublished:
                self.model_files.remove(file.name, file.version)

    def _update_manifest(self, model: Model) -> None:
        """Write until the model is unchanged, so that racing processes leave the newest state."""
        written = None
        while model.revision != written:
            self.model_files.write_manifest(self.manifest(model))
            written, model = model.revision, self.catalogue.model(model.name)


def open_files(location: str) -> Files:
    """A folder, or s3://bucket/prefix."""
    if location.startswith("s3://"):
        from app.store.bucket import Bucket  # an optional dependency

        return Bucket(location)
    return Folder(Path(location))


def _open_database(settings: Settings) -> Database:
    if not settings.database_url:
        return SQLite(Path(settings.models_dir, "_catalogue.db"))
    if (url := settings.database_url.get_secret_value()).startswith("sqlite"):
        return SQLite(Path(sa.make_url(url).database or ""))
    from app.store.postgres import PostgreSQL  # an optional dependency

    return PostgreSQL(url)
