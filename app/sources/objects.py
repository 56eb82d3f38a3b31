"""A source's files in S3."""

import errno
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from obstore import exceptions

from app.errors import UnavailableError
from app.sources.entries import CHANGED, S3, Entry, matches
from app.store.bucket import connect
from gmm.errors import DataError


class S3Entry(Entry):
    @classmethod
    def at(cls, name: str, location: str) -> "S3Entry":
        """Whatever is no object is taken for a folder."""
        bucket, key = _split(location)
        with _s3_errors(), suppress(FileNotFoundError):
            if key:
                found = connect(bucket).head(key)
                return cls(name, location, found["size"], found["e_tag"] or "")
        return cls(name, location, None)

    def children(self, pattern: str, roots: Sequence[str]) -> Iterator[Entry]:
        bucket, key = _split(self.location)
        with _s3_errors():
            listing = connect(bucket).list_with_delimiter(key)
        found: list[tuple[str, int | None, str]]
        found = [(x["path"], x["size"], x["e_tag"] or "") for x in listing["objects"]]
        for path, size, version in found + [(x, None, "") for x in listing["common_prefixes"]]:
            if matches(name := path.rpartition("/")[2], pattern):
                yield S3Entry(f"{self.name}/{name}", f"{bucket}/{path}", size, version)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    """Each read is a request for that range of that version."""

    def __init__(self, entry: S3Entry) -> None:
        bucket, self._key = _split(entry.location)
        self._store, self._version = connect(bucket), entry.version
        self._size, self._position = entry.size or 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if start >= stop:
            return 0
        options: Any = {"range": (start, stop), "if_match": self._version or "*"}
        with _s3_errors():
            buffer[: stop - start] = self._store.get(self._key, options=options).bytes()
        self._position = stop
        return stop - start


def _split(location: str) -> tuple[str, str]:
    bucket, *key = filter(None, location.removeprefix(S3).split("/"))
    return S3 + bucket, "/".join(key)


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.PreconditionError, FileNotFoundError):
        raise DataError(CHANGED) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise PermissionError(errno.EACCES, "S3 denies access") from None
    except ValueError:
        raise OSError(errno.EINVAL, "S3 has no such name") from None
    except exceptions.BaseError as error:
        raise UnavailableError("the source's bucket cannot be read") from error
