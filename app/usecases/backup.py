"""Backups, restoring them, and rebuilding a lost catalogue. A backup is a store's files alone."""

import logging
from contextlib import closing

from app.errors import DamagedModelError, InvalidError
from app.settings import Settings
from app.store.files import open_files
from app.store.model import Model
from app.store.names import LIVE
from app.store.shelf import Manifest, Shelf, checksum, unpack
from app.store.store import Store
from app.usecases.views import Summary

logger = logging.getLogger(__name__)


def back_up(settings: Settings, destination: str) -> int:
    """Copy every model to an empty folder or prefix, also while serving. Counts the versions."""
    files = open_files(destination)
    if files.folders():
        raise InvalidError(f"{destination} is not empty")
    if not Shelf(open_files(settings.models_dir)).names():
        raise InvalidError(f"there are no models in {settings.models_dir} (GMM_MODELS_DIR)")
    copied: dict[str, bool] = {}
    with closing(Store(settings)) as store:
        recover(store)
        for model in store.catalogue.changed_since(0):
            copied |= _copy(store.manifest(model), store.shelf, Shelf(files))
    return _count_if_whole(copied)


def restore(settings: Settings, source: str) -> int:
    """Add those of a backup's models that the store lacks. Counts the versions."""
    backup = Shelf(open_files(source))
    manifests = [manifest for name in backup.names() if (manifest := backup.read_manifest(name))]
    if not manifests:
        raise InvalidError(f"{source} holds no backup")
    copied: dict[str, bool] = {}
    with closing(Store(settings)) as store:
        recover(store)
        for manifest in manifests:
            saved, current = manifest.model, store.catalogue.model(manifest.model.name)
            if not current.versions:
                saved.last_version = max(saved.last_version, current.last_version)
                copied |= _copy(manifest, backup, store.shelf)
                _adopt(store, saved.name)
    return _count_if_whole(copied)


def recover(store: Store) -> None:
    """Bring the catalogue up to date, and enter the models that only the files know of."""
    store.database.migrate()
    for name in sorted(set(store.shelf.names()) - store.catalogue.names()):
        _adopt(store, name)


def _copy(manifest: Manifest, source: Shelf, destination: Shelf) -> dict[str, bool]:
    """For each version, whether it was whole."""
    model, copied = manifest.model, {}
    for version, expected in model.versions.items():
        try:
            destination.write(model.name, version, source.read(model.name, version, expected))
            copied[f"{model.name}@{version}"] = True
        except DamagedModelError:  # no reason to go without all the others
            copied[f"{model.name}@{version}"] = False
    destination.write_manifest(manifest)
    return copied


def _count_if_whole(copied: dict[str, bool]) -> int:
    total = len(copied)
    if damaged := [ref for ref, whole in copied.items() if not whole]:
        raise DamagedModelError(
            f"copied {total - len(damaged)} of {total} versions; "
            f"damaged or missing: {', '.join(damaged)}"
        )
    return total


def _adopt(store: Store, name: str) -> None:
    manifest = store.shelf.read_manifest(name)
    known = manifest.model if manifest else Model(name=name)
    usable = {}
    for version in store.shelf.versions(name):
        try:
            data = store.shelf.read(name, version, known.versions.get(version))
            usable[version] = checksum(data), Summary.of(*unpack(name, version, data))
        except DamagedModelError as error:
            logger.error(str(error))
    if not (usable or manifest):
        return
    # The manifest stays as it is: should a damaged file be repaired, it still names its aliases.
    with store.catalogue.edit(name) as edit:
        model = edit.model
        if model.versions:  # another process was faster
            return
        for version, entry in usable.items():
            edit.add(version, *entry)
        aliases = known.aliases if manifest else {LIVE: max(usable)}
        model.aliases = {alias: to for alias, to in aliases.items() if to in usable}
        model.trail = [version for version in known.trail if version in usable]
        model.last_version = max(model.last_version, known.last_version)
        if manifest and not model.revision:  # or else the catalogue has the history already
            model.new_changes = manifest.history
    logger.info("model recovered from its files", extra={"model": name, "versions": len(usable)})
