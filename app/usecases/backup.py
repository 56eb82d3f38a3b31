"""Backups and restoring them. A backup is a store's files, and an index that lists them."""

from contextlib import closing, suppress

from pydantic import BaseModel

from app.errors import ConflictError, DamagedModelError, InvalidError
from app.settings import Settings
from app.store.files import Files
from app.store.model_files import Manifest, ModelFiles
from app.store.store import Store, open_files
from app.usecases.recovery import Entries, enter_manifest, recover

_INDEX = "_backup.json"


class Index(BaseModel):
    """Written first as incomplete, and last as complete."""

    complete: bool = False
    models: list[str] = []
    damaged: list[str] = []  # versions, as name@3, that were already damaged in the store


def back_up(settings: Settings, destination: str) -> int:
    """Copy every model to an empty folder or prefix, also while serving. Counts the versions."""
    files = open_files(destination)
    if files.folders() or _read_index(files):
        raise InvalidError(f"{destination} is not empty")
    if not ModelFiles(open_files(settings.models_dir)).names():
        raise InvalidError(f"there are no models in {settings.models_dir} (GMM_MODELS_DIR)")
    index, count = Index(), 0
    files.write(_INDEX, index.model_dump_json().encode())
    with closing(Store(settings)) as store:
        recover(store)
        for name in sorted(store.catalogue.names()):
            copied, damaged = _back_up_model(store, name, ModelFiles(files))
            count += copied
            index.models.append(name)
            index.damaged += [f"{name}@{version}" for version in damaged]
    index.complete = True
    files.write(_INDEX, index.model_dump_json().encode())
    _raise_if_damaged(count, index.damaged)
    return count


def restore(settings: Settings, source: str, skip_damaged: bool = False) -> int:
    """Add those of a backup's models that the store lacks, each whole or not at all.

    Counts the versions. With `skip_damaged`, takes what it can of a backup that is not whole.
    """
    files = open_files(source)
    backup = ModelFiles(files)
    # Version 0.1 wrote no index.
    index = _read_index(files) or Index(complete=True, models=backup.names())
    manifests = {name: backup.read_manifest(name) for name in index.models or backup.names()}
    if not (skip_damaged or (index.complete and all(manifests.values()))):
        raise InvalidError(
            f"the backup in {source} is incomplete: it was interrupted, or has lost files. "
            "Use another, or take what it holds with --skip-damaged"
        )
    if not any(manifests.values()):
        raise InvalidError(f"{source} holds no backup")
    count, damaged, left_out = 0, [], []
    with closing(Store(settings)) as store:
        recover(store)
        for name, manifest in manifests.items():
            if not manifest or store.catalogue.model(name).versions:
                continue
            manifest.model.name = name  # its folder may have been renamed
            intact = {}
            for version, checksum in manifest.model.versions.items():
                with suppress(DamagedModelError):
                    intact[version] = backup.entry(name, version, checksum)
            lost = [f"{name}@{x}" for x in manifest.model.versions if x not in intact]
            damaged += lost
            if skip_damaged or set(lost) <= set(index.damaged):
                count += _restore_model(store, backup, manifest, intact)
            else:
                left_out.append(name)
    if left_out:
        raise DamagedModelError(
            f"restored {count} versions, but nothing of {', '.join(left_out)}; damaged or missing: "
            f"{', '.join(damaged)}. To restore the other versions, add --skip-damaged"
        )
    _raise_if_damaged(count, damaged)
    return count


def _back_up_model(store: Store, name: str, backup: ModelFiles) -> tuple[int, list[int]]:
    """The number of versions copied, and the damaged ones."""
    backup.check_distinct(name)
    copied: set[int] = set()
    manifest = store.manifest(store.catalogue.model(name))
    while True:
        checksums = manifest.model.versions
        for version in sorted(checksums.keys() - copied):
            with suppress(DamagedModelError):  # no reason to go without all the others
                data = store.model_files.read(name, version, checksums[version])
                backup.write(name, version, data)
                copied.add(version)
        missed = checksums.keys() - copied
        if not missed or missed <= (latest := store.catalogue.model(name)).versions.keys():
            break
        manifest = store.manifest(latest)  # a version was deleted meanwhile
    for version in copied - checksums.keys():
        backup.remove(name, version)
    backup.write_manifest(manifest)
    return len(checksums) - len(missed), sorted(missed)


def _restore_model(store: Store, backup: ModelFiles, manifest: Manifest, entries: Entries) -> int:
    """The files are written first, and one transaction then publishes them all."""
    saved = manifest.model
    store.model_files.check_distinct(saved.name)
    with store.edit(saved.name) as edit:
        if edit.model.versions:  # someone has trained it meanwhile
            return 0
        saved.last_version = max(saved.last_version, edit.model.last_version)
        edit.model.last_version = saved.last_version
        since = edit.reserve(entries)
    for version in sorted(entries):
        data = backup.read(saved.name, version, saved.versions[version])
        store.model_files.write(saved.name, version, data)
    store.model_files.write_manifest(manifest)
    with store.edit(saved.name) as edit:
        if free := not edit.model.versions:
            edit.confirm(entries, since)
            enter_manifest(edit, manifest, entries)
    if not free:
        raise ConflictError(f"{saved.name} was created while it was being restored")
    return len(entries)


def _read_index(files: Files) -> Index | None:
    try:
        return Index.model_validate_json(files.read(_INDEX))
    except KeyError:
        return None
    except ValueError:
        return Index()


def _raise_if_damaged(count: int, damaged: list[str]) -> None:
    if damaged:
        raise DamagedModelError(
            f"copied {count} of {count + len(damaged)} versions; "
            f"damaged or missing: {', '.join(damaged)}"
        )
