"""Rebuilding a lost catalogue from the model files."""

import logging
from collections.abc import Mapping

from app.errors import DamagedModelError
from app.store.catalogue import Edit
from app.store.documents import StoredSummary
from app.store.model import Model
from app.store.model_files import Manifest
from app.store.names import LIVE
from app.store.store import Store

logger = logging.getLogger(__name__)

Entries = Mapping[int, tuple[int, StoredSummary]]  # each version's checksum and summary


def recover(store: Store) -> None:
    """Bring the catalogue up to date, and enter the models that only the files know of."""
    store.database.migrate()
    for name in sorted(set(store.model_files.names()) - store.catalogue.names()):
        _recover_model(store, name)


def enter_manifest(edit: Edit, manifest: Manifest, entries: Entries) -> None:
    """Give a model without versions the state in `manifest`, for the versions in `entries`."""
    model, known = edit.model, manifest.model
    for version, entry in entries.items():
        edit.add(version, *entry)
    model.aliases = {alias: to for alias, to in known.aliases.items() if to in entries}
    model.trail = [version for version in known.trail if version in entries]
    model.held_back = {x: reason for x, reason in known.held_back.items() if x in entries}
    model.last_version = max(model.last_version, known.last_version)
    if not edit.has_history():
        model.new_changes = manifest.history


def _recover_model(store: Store, name: str) -> None:
    manifest = store.model_files.read_manifest(name)
    if manifest and manifest.model.name.lower() == name.lower():
        name = manifest.model.name  # on a disk that ignores case, the folder may be spelt otherwise
    checksums = manifest.model.versions if manifest else {}
    entries = {}
    for version in sorted(store.model_files.versions(name)):
        try:
            entries[version] = store.model_files.entry(name, version, checksums.get(version))
        except DamagedModelError as error:
            logger.error(str(error))
    if not (entries or manifest):
        return
    manifest = manifest or Manifest(model=Model(name=name, aliases={LIVE: max(entries)}))
    # The manifest stays as it is: should a damaged file be repaired, it still names its aliases.
    with store.catalogue.edit(name) as edit:
        if edit.model.revision:  # another process was faster, or is restoring it
            return
        enter_manifest(edit, manifest, entries)
    logger.info("model recovered from its files", extra={"model": name, "versions": len(entries)})
