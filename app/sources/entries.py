"""A file or a folder of a source, wherever it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import IO

S3 = "s3://"
CHANGED = "it changed while the job was reading it"


@dataclass(frozen=True)
class Entry(ABC):
    name: str  # as the caller would write it
    location: str  # with no link in it
    size: int | None  # None for a folder
    version: str = ""

    @abstractmethod
    def children(self, pattern: str, roots: Sequence[str]) -> Iterator["Entry"]:
        """Those whose name `matches` the pattern."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """The version that was listed."""


def matches(name: str, pattern: str) -> bool:
    """A wildcard passes over hidden files, and over a writer's own, such as _SUCCESS."""
    hidden = name.startswith((".", "_")) and name[0] != pattern[0]
    return name == pattern or (fnmatchcase(name, pattern) and not hidden)
