"""The catalogue's database, by default SQLite. See also `postgres.py`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from app.errors import UnavailableError
from app.store.breaker import CircuitBreaker
from app.store.files import SPARE_BYTES, disk_errors
from app.store.schema import REVISION, metadata, revision_table

RESERVE_BYTES = SPARE_BYTES // 2
_LOCK_SECONDS = 8  # that a writer waits for its turn at SQLite


class Database:
    """Writers take turns, so a transaction needs no row locks. Readers never wait."""

    _lock: str  # the statement that waits for the turn to write

    def __init__(self, url: sa.URL, **options: Any) -> None:
        self._engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, **options)
        self._breaker = CircuitBreaker()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._breaker.guard():
            try:
                with self._engine.connect() as connection:
                    yield connection
            except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
                raise UnavailableError("the catalogue's database cannot be used") from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.read() as connection:
            connection.exec_driver_sql(self._lock)
            yield connection
            connection.commit()

    def migrate(self) -> None:
        """Bring the tables up to date. Any number of processes may do so at once."""
        with self.write() as connection:
            if not (tables := sa.inspect(connection)).has_table(revision_table.name):
                if _was_made_by_first_release(tables):
                    connection.execute(
                        sa.text(f"ALTER TABLE alembic_version RENAME TO {revision_table}")
                    )
                else:
                    metadata.create_all(connection)
                    connection.execute(revision_table.insert().values(version_num=REVISION))
            # Alembic costs a worker 15 MB, so it is loaded only for a catalogue that is behind.
            if connection.scalar(revision_table.select()) != REVISION:
                _upgrade(connection)

    def close(self) -> None:
        self._engine.dispose()


class SQLite(Database):
    _lock = "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        url = sa.URL.create("sqlite", database=str(path.absolute()))
        super().__init__(url, connect_args={"timeout": _LOCK_SECONDS}, max_overflow=-1)
        self._reserve = path.absolute().with_name("_reserve")

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        self._adjust_reserve()
        with super().write() as connection:
            # A short log, which is written over and over, keeps working on a full disk.
            connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 64")
            yield connection

    def migrate(self) -> None:
        with disk_errors():
            self._reserve.parent.mkdir(parents=True, exist_ok=True)
        self._adjust_reserve()
        # The mode is stored in the file, and this fails while another process is setting it.
        with suppress(UnavailableError), self.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        super().migrate()

    def _adjust_reserve(self) -> None:
        """Hold some space back, so that on a full disk jobs can fail and versions be deleted."""
        with disk_errors():
            free = shutil.disk_usage(self._reserve.parent).free
            if free < RESERVE_BYTES // 4:
                self._reserve.unlink(missing_ok=True)
            elif free > 4 * RESERVE_BYTES and not self._reserve.exists():
                self._reserve.write_bytes(bytes(RESERVE_BYTES))


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", "app.store:migrations")
    command.upgrade(alembic, "head")


def _was_made_by_first_release(tables: sa.Inspector) -> bool:
    """Its tables had no prefix, so only their columns tell them from another application's."""
    columns = tables.get_columns("models") if tables.has_table("models") else []
    names = [column["name"] for column in columns]
    return names == ["name", "revision", "n_versions", "state"]
