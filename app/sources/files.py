"""The files that a source names, and the roots that they must lie under."""

import os
import stat
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO

from app.errors import ForbiddenError
from app.sources.entries import CHANGED, S3, Entry, matches
from gmm.errors import DataError

SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")


class LocalEntry(Entry):
    @classmethod
    def at(cls, name: str, location: str) -> "LocalEntry":
        status = os.lstat(location)
        if stat.S_ISDIR(status.st_mode):
            return cls(name, location, None)
        return cls(name, location, status.st_size, _version(status))

    def children(self, pattern: str, roots: Sequence[str]) -> Iterator[Entry]:
        for path in Path(self.location).iterdir():
            if matches(path.name, pattern):
                name = f"{self.name}/{path.name}"
                yield self.at(name, _confined(name, str(path), roots))

    def open(self) -> IO[bytes]:
        file = Path(self.location).open("rb")  # noqa: SIM115
        relinked = _resolved(self.location) != self.location
        if relinked or _version(os.fstat(file.fileno())) != self.version:
            file.close()
            raise DataError(CHANGED)
        return file


def check(sources: Sequence[str], roots: Sequence[str]) -> None:
    """Refuse a source that starts outside the roots, without listing anything."""
    for source in sources:
        _start(source, roots)


def find(sources: Sequence[str], roots: Sequence[str]) -> list[Entry]:
    """The files of each source in the order of their names. Each counts once."""
    found: dict[str, Entry] = {}
    for source in sources:
        name, location, pattern = _start(source, roots)
        try:
            files = list(_search(_entry(name, location), pattern, roots, set()))
        except OSError as error:
            raise DataError(f"source {source!r} cannot be read: {error.strerror}") from None
        if not files:
            raise DataError(f"source {source!r} has no file of rows ({', '.join(SUFFIXES)})")
        found |= {file.location: file for file in sorted(files, key=lambda file: file.name)}
    return list(found.values())


def _start(source: str, roots: Sequence[str]) -> tuple[str, str, tuple[str, ...]]:
    """The name and location of the part before any wildcard, and the rest."""
    if not roots:
        raise ForbiddenError("training from a source is off: set GMM_DATA_ROOTS")
    parts = source.rstrip("/").split("/")
    if ".." in parts or not source.isprintable():
        raise ForbiddenError(f"source {source!r} may hold neither .. nor control characters")
    fixed = list(takewhile(lambda part: not set(part) & set("*?["), parts))
    name = "/".join(fixed)
    path = name if source.startswith(("/", S3)) else f"{roots[0].rstrip('/')}/{name}"
    pattern = tuple(filter(None, parts[len(fixed) :]))
    return name or ".", _confined(source, path or "/", roots), pattern


def _confined(name: str, path: str, roots: Sequence[str]) -> str:
    location = _resolved(path)
    if not any(PurePosixPath(location).is_relative_to(_resolved(root)) for root in roots):
        raise ForbiddenError(f"source {name!r} lies outside GMM_DATA_ROOTS")
    return location


def _resolved(path: str) -> str:
    return path if path.startswith(S3) else os.path.realpath(path)


def _entry(name: str, location: str) -> Entry:
    if location.startswith(S3):
        from app.sources.objects import S3Entry  # needs the s3 extra

        return S3Entry.at(name, location)
    return LocalEntry.at(name, location)


def _search(
    entry: Entry, pattern: tuple[str, ...], roots: Sequence[str], seen: set[object]
) -> Iterator[Entry]:
    """The files at `pattern` below `entry`. A folder stands for all that is in it."""
    if entry.size is not None:
        yield from [entry] if entry.size and pattern in ((), ("**",)) else []
        return
    if (entry.location, pattern := pattern or ("**",)) in seen:  # links can form a cycle
        return
    seen.add((entry.location, pattern))
    first, rest = pattern[0], pattern[1:]
    if first == "**" and rest:
        yield from _search(entry, rest, roots, seen)
    for child in entry.children(first, roots):
        if child.size is None or not first.endswith("*") or child.name.lower().endswith(SUFFIXES):
            yield from _search(child, pattern if first == "**" else rest, roots, seen)


def _version(status: os.stat_result) -> str:
    """Not the inode, which differs between the machines that mount a share."""
    return f"{status.st_size} {status.st_mtime_ns}"
