"""The files and the catalogue together, and the order of writes that keeps them consistent."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gmm
from app.errors import ConflictError, UnavailableError
from app.settings import Settings
from app.store.catalogue import Catalogue, Edit
from app.store.database import SQLite, open_database
from app.store.documents import Document, Origin
from app.store.files import open_files
from app.store.model import Model
from app.store.shelf import Manifest, Shelf, unpack

logger = logging.getLogger(__name__)

MANIFEST_HISTORY = 1000


class Store:
    def __init__(self, settings: Settings) -> None:
        url = settings.database_url
        self.database = (
            open_database(url.get_secret_value())
            if url
            else SQLite(Path(settings.models_dir, "_catalogue.db"))
        )
        self.catalogue = Catalogue(self.database)
        self.files = open_files(settings.models_dir)
        self.shelf = Shelf(self.files)

    def close(self) -> None:
        self.database.close()

    def read(self, model: Model, version: int) -> tuple[gmm.Detector, Origin]:
        data = self.shelf.read(model.name, version, model.versions[version])
        return unpack(model.name, version, data)

    @contextmanager
    def publish(
        self, name: str, detector: gmm.Detector, origin: Origin, summary: Mapping[str, Any]
    ) -> Iterator[tuple[Edit, int]]:
        """Write a file under a fresh number, then open the edit that makes it a version."""
        data = Document.of(detector, origin).to_bytes()
        # A catalogue from an old backup knows fewer numbers than the files do.
        highest = max(self.shelf.versions(name), default=0)
        with self.catalogue.edit(name) as edit:
            version = edit.model.last_version = max(edit.model.last_version, highest) + 1
        checksum = self.shelf.write(name, version, data)
        try:
            with self.edit(name) as edit:
                edit.add(version, checksum, summary)
                yield edit, version
        except ConflictError:  # after any other error, the commit may yet have gone through
            self.shelf.remove(name, version)
            raise

    @contextmanager
    def edit(self, name: str) -> Iterator[Edit]:
        """Change a model in the catalogue, then let its files follow."""
        with self.catalogue.edit(name) as edit:
            yield edit
        try:
            for version in edit.deleted:
                self.shelf.remove(name, version)
            self._mirror(edit.model)
        except UnavailableError:  # the change itself stands
            logger.warning("the model's files lag behind", extra={"model": name}, exc_info=True)

    def manifest(self, model: Model) -> Manifest:
        history = self.catalogue.history(model.name, None, MANIFEST_HISTORY)
        return Manifest(model=model, history=list(reversed(history.values())))

    def _mirror(self, model: Model) -> None:
        """Of processes that race here, the last to write checks last, so the newest state stays."""
        written = None
        while model.revision != written:
            self.shelf.write_manifest(self.manifest(model))
            written, model = model.revision, self.catalogue.model(model.name)
