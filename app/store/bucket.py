"""Files in an S3 bucket. Credentials, region and endpoint come from the AWS_* variables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.errors import UnavailableError
from app.store.breaker import CircuitBreaker
from app.store.files import Files, disk_errors

# A caller is waiting, so an outage must show in seconds. An upload's part must pass in this time.
_SILENCE = timedelta(seconds=7)
_PARTS_AT_ONCE = 2
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "InvalidAccessKeyId": "it does not know the access key (AWS_ACCESS_KEY_ID)",
    "SignatureDoesNotMatch": "the secret key is wrong (AWS_SECRET_ACCESS_KEY)",
    "ExpiredToken|InvalidToken": "the credentials have expired (AWS_SESSION_TOKEN)",
    "AuthorizationHeaderMalformed|[rR]edirect": "the bucket is in another region (AWS_REGION)",
    "AccessDenied|403 Forbidden|401 Unauthorized": "access is denied to these credentials",
    "/latest/api/token": "no credentials were found (AWS_ACCESS_KEY_ID)",
    "timed out|TimedOut": "it does not answer",
}


def cause(error: Exception) -> str:
    """Why a call to S3 failed, in words that reveal no address and no key."""
    known = (words for pattern, words in _CAUSES.items() if re.search(pattern, str(error)))
    return next(known, "it cannot be reached")


def connect(url: str) -> S3Store:
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": True,
            "connect_timeout": _SILENCE,
            "read_timeout": _SILENCE,
            "timeout": timedelta(minutes=5),
        },
        # Only a failure that came quickly is tried again.
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=2)},
    )


class Bucket(Files):
    def __init__(self, url: str) -> None:
        self._store = connect(url)
        self._breaker = CircuitBreaker()

    @contextmanager
    def _errors(self, absent_is_fine: bool = False) -> Iterator[None]:
        with self._breaker.guard():
            try:
                yield
            except (BaseError, OSError) as error:
                absent = isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error)
                if not (absent and absent_is_fine):
                    message = f"the model store cannot be used: {cause(error)}"
                    raise UnavailableError(message) from error

    def read(self, key: str) -> bytes:
        with self._errors(absent_is_fine=True):
            return bytes(self._store.get(key).bytes())
        raise KeyError(key)

    def write(self, key: str, data: bytes) -> None:
        with self._errors():
            self._store.put(key, data, max_concurrency=_PARTS_AT_ONCE)

    def remove(self, key: str) -> None:
        with self._errors(absent_is_fine=True):
            self._store.delete(key)

    def folders(self) -> list[str]:
        with self._errors():
            return list(self._store.list_with_delimiter()["common_prefixes"])

    def listing(self, folder: str) -> dict[str, float]:
        with self._errors():
            found = self._store.list_with_delimiter(folder)["objects"]
        return {Path(file["path"]).name: file["last_modified"].timestamp() for file in found}

    @contextmanager
    def temporary(self) -> Iterator[Path]:
        with disk_errors(), NamedTemporaryFile() as file:
            yield Path(file.name)

    def move_in(self, path: Path, key: str) -> None:
        with self._errors():
            self._store.put(key, path, max_concurrency=_PARTS_AT_ONCE)
