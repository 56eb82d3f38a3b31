"""Files in an S3 bucket. Credentials, region and endpoint come from the AWS_* variables."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.errors import UnavailableError
from app.store.files import Files, disk_errors


@contextmanager
def _bucket_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise UnavailableError("the model store cannot be reached") from error


def connect(url: str) -> S3Store:
    return S3Store.from_url(
        url,
        client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
        # A caller is waiting, so an outage must show in seconds, not the default minutes.
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
    )


class Bucket(Files):
    def __init__(self, url: str) -> None:
        self._store = connect(url)

    def read(self, key: str) -> bytes:
        with _bucket_errors(), suppress(FileNotFoundError):
            return bytes(self._store.get(key).bytes())
        raise KeyError(key)

    def write(self, key: str, data: bytes) -> None:
        with _bucket_errors():
            self._store.put(key, data)

    def remove(self, key: str) -> None:
        with _bucket_errors(), suppress(FileNotFoundError):
            self._store.delete(key)

    def folders(self) -> list[str]:
        with _bucket_errors():
            return list(self._store.list_with_delimiter()["common_prefixes"])

    def listing(self, folder: str) -> dict[str, float]:
        with _bucket_errors():
            found = self._store.list_with_delimiter(folder)["objects"]
        return {Path(file["path"]).name: file["last_modified"].timestamp() for file in found}

    @contextmanager
    def draft(self) -> Iterator[Path]:
        with disk_errors(), NamedTemporaryFile() as file:
            yield Path(file.name)

    def move_in(self, draft: Path, key: str) -> None:
        with _bucket_errors():
            self._store.put(key, draft)
