"""How models are laid out in files: `name/3.joblib` for a version, and `name/aliases.json`."""

import zlib

from pydantic import BaseModel

import gmm
from app.errors import ConflictError, DamagedModelError
from app.store.documents import ModelDocument, Origin, StoredSummary
from app.store.files import Files
from app.store.model import Change, Model
from app.store.names import NAME, NUMBER


class Manifest(BaseModel):
    """A copy of a model's catalogue entry, from which a lost catalogue is rebuilt."""

    model: Model
    history: list[Change] = []  # oldest first


class ModelFiles:
    def __init__(self, files: Files) -> None:
        self._files = files

    def names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self._files.folders()))

    def versions(self, name: str) -> dict[int, float]:
        """When each number's file was written, whether or not it was published."""
        times = {file.removesuffix(".joblib"): at for file, at in self._files.listing(name).items()}
        return {int(stem): at for stem, at in times.items() if NUMBER.fullmatch(stem)}

    def check_distinct(self, name: str) -> None:
        """Refuse to copy a model into another's folder, on a disk that ignores case."""
        there = self.read_manifest(name)
        if there and there.model.name != name and there.model.name.lower() == name.lower():
            raise ConflictError(f"this disk cannot tell {name!r} from {there.model.name!r}")

    def write(self, name: str, version: int, data: bytes) -> int:
        """Write a version's file, and return its checksum."""
        self._files.write(_key(name, version), data)
        return zlib.crc32(data)

    def read(self, name: str, version: int, expected: int | None) -> bytes:
        """A version's file, which must have the `expected` checksum if one is known."""
        try:
            data = self._files.read(_key(name, version))
        except KeyError:
            raise _damaged(name, version, "it is missing") from None
        if expected not in (None, zlib.crc32(data)):
            raise _damaged(name, version, "it has changed since it was written")
        return data

    def load(self, model: Model, version: int) -> tuple[gmm.Detector, Origin]:
        return _unpack(model.name, version, self.read(model.name, version, model.versions[version]))

    def entry(self, name: str, version: int, expected: int | None) -> tuple[int, StoredSummary]:
        """What the catalogue keeps of a version's file: its checksum and its summary."""
        data = self.read(name, version, expected)
        return zlib.crc32(data), StoredSummary.of(*_unpack(name, version, data))

    def remove(self, name: str, version: int) -> None:
        self._files.remove(_key(name, version))

    def write_manifest(self, manifest: Manifest) -> None:
        data = manifest.model_dump_json(indent=1).encode()
        self._files.write(f"{manifest.model.name}/aliases.json", data)

    def read_manifest(self, name: str) -> Manifest | None:
        try:
            return Manifest.model_validate_json(self._files.read(f"{name}/aliases.json"))
        except (KeyError, ValueError):
            return None


def _unpack(name: str, version: int, data: bytes) -> tuple[gmm.Detector, Origin]:
    try:
        document = ModelDocument.from_bytes(data)
        return gmm.Detector.from_dict(document.detector), document.origin
    except ValueError as error:
        raise _damaged(name, version, str(error)) from error


def _key(name: str, version: int) -> str:
    return f"{name}/{version}.joblib"


def _damaged(name: str, version: int, reason: str) -> DamagedModelError:
    return DamagedModelError(
        f"the file of {name}@{version} cannot be used: {reason}. "
        "Copy it from a backup, roll back, or train again"
    )
