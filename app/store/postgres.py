"""The catalogue in PostgreSQL, with a deadline on every call."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa

from app.store.database import Database

T = TypeVar("T")

# A call may find its connection silent, then try two hosts: in all, under ten seconds.
_STATEMENT_SECONDS = 3
_SILENCE_SECONDS = 4
_DEFAULTS: dict[str, Any] = {"connect_timeout": 2, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
_HOSTS = re.compile(r"(\w[\w+]*://(?:.*@)?)([^/?@]*,[^/?@]*)([^@]*)")


class PostgreSQL(Database):
    # The timeout ends the turn of a writer that has frozen or lost its network.
    _lock = (
        "SELECT set_config('idle_in_transaction_session_timeout', '10s', true),"
        " pg_advisory_xact_lock(hashtext('gmm-service'))"
    )

    def __init__(self, url: str) -> None:
        # At a stricter level, a writer would see the tables as they were before its turn came.
        super().__init__(_parse(url), isolation_level="READ COMMITTED", pool_timeout=3)
        sa.event.listen(self._engine, "do_connect", _connect)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with super().read() as connection:
            # The server would not notice that a client which waits for a lock has given up.
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_STATEMENT_SECONDS}s'")
            yield connection


def _parse(url: str) -> sa.URL:
    """SQLAlchemy takes libpq's `host1:port1,host2:port2` only as a query."""
    query = {}
    if several := _HOSTS.fullmatch(url):
        hosts = [sa.make_url(f"postgresql://{host}") for host in several[2].split(",")]
        query["host"] = ",".join(host.host or "" for host in hosts)
        query["port"] = ",".join(str(host.port or 5432) for host in hosts)
        url = several[1] + several[3]
    return sa.make_url(url).set(drivername="postgresql+psycopg").update_query_dict(query)


def _connect(_dialect: Any, _record: Any, arguments: Any, given: dict[str, Any]) -> "_Connection":
    return _Connection.connect(*arguments, **(_DEFAULTS | given))


class _SilenceError(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    """Gives up on a frozen server, whose kernel still acknowledges every packet."""

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(_with_deadline(gen), *arguments, **options)
        except _SilenceError:
            self.close()
            raise


def _with_deadline(steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """psycopg resumes `steps` with what the socket is ready for, and at intervals with nothing."""
    heard_at, ready = monotonic(), None
    try:
        while True:
            if ready := (yield steps.send(ready)):
                heard_at = monotonic()
            elif monotonic() > heard_at + _SILENCE_SECONDS:
                raise _SilenceError(f"the server has been silent for {_SILENCE_SECONDS} s")
    except StopIteration as end:
        result: T = end.value
        return result
