"""Where bytes are kept, by key: a local folder here, or a bucket (`bucket.py`)."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from app.errors import UnavailableError

# No model's name starts with an underscore.
INCOMING = "_incoming"  # uploads, and files that are still being written
SPARE_BYTES = 2**20  # of the disk, which only the catalogue may use


class Files(Protocol):
    """An absent key raises `KeyError`; any other failure raises `UnavailableError`."""

    def read(self, key: str) -> bytes: ...

    def write(self, key: str, data: bytes) -> None:
        """Write durably, and so that a reader sees all of `data` or none."""

    def remove(self, key: str) -> None:
        """Remove the file, if it is there."""

    def folders(self) -> list[str]:
        """The names of the top-level folders."""

    def listing(self, folder: str) -> dict[str, float]:
        """The names of the folder's files, with the times when they were written."""

    def temporary(self) -> AbstractContextManager[Path]:
        """An empty local file, which is removed at the end unless it was moved in."""

    def move_in(self, path: Path, key: str) -> None:
        """Store a `temporary` file under `key`. Unlike `write`, this need not be durable."""


def upload_key(job_id: str) -> str:
    return f"{INCOMING}/{job_id}"


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"the model store cannot be used: {error.strerror}") from error


class Folder(Files):
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def read(self, key: str) -> bytes:
        with disk_errors(), suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        raise KeyError(key)

    def write(self, key: str, data: bytes) -> None:
        folder = (self._root / key).parent
        with self.temporary() as path:
            path.write_bytes(data)
            _flush(path)
            if not folder.is_dir():
                folder.mkdir(exist_ok=True)
                _flush(self._root)
            self.move_in(path, key)
            _flush(folder)

    def remove(self, key: str) -> None:
        with disk_errors():
            (self._root / key).unlink(missing_ok=True)

    def folders(self) -> list[str]:
        with disk_errors():
            return [path.name for path in self._root.glob("*") if path.is_dir()]

    def listing(self, folder: str) -> dict[str, float]:
        times = {}
        with disk_errors():
            for path in (self._root / folder).glob("*"):
                with suppress(FileNotFoundError):  # another process has just removed it
                    times[path.name] = path.stat().st_mtime
        return times

    @contextmanager
    def temporary(self) -> Iterator[Path]:
        path = self._root / INCOMING / f"{uuid.uuid4().hex}.tmp"
        with disk_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch()
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def move_in(self, path: Path, key: str) -> None:
        with disk_errors():
            if shutil.disk_usage(self._root).free < SPARE_BYTES:
                raise UnavailableError("the model store's disk is full")
            path.replace(self._root / key)


def _flush(path: Path) -> None:
    """Make a file's content, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
