"""Databases as others have set them up, and as they fail."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from app.errors import UnavailableError
from app.store.catalogue import Catalogue
from app.store.postgres import PostgreSQL
from tests.support.server import free_port


def edit_together(url, n_edits):
    with closing(PostgreSQL(url)) as database, ThreadPoolExecutor(8) as pool:
        database.migrate()
        catalogue = Catalogue(database)

        def edit(_):
            with catalogue.edit("m") as edit:
                edit.model.last_version += 1

        list(pool.map(edit, range(n_edits)))
        assert catalogue.model("m").last_version == n_edits


def test_another_applications_tables_are_left_alone(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        for table in ("alembic_version", "models", "jobs"):
            connection.execute(f"CREATE TABLE {table} AS SELECT 'theirs' AS version_num")
        edit_together(url, 2)
        for table in ("alembic_version", "models", "jobs"):
            assert connection.execute(f"TABLE {table}").fetchall() == [("theirs",)]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_edits_take_turns_whatever_the_default_isolation(postgres, level):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    edit_together(url, 40)


@pytest.mark.parametrize(
    "form",
    [
        "postgres://gmm:a,b@127.0.0.1:{dead},127.0.0.1:{port}/{name}?target_session_attrs=primary",
        "postgresql://gmm@/{name}?host=127.0.0.1:{dead}&host=127.0.0.1:{port}",
        "postgresql+psycopg2://gmm:a,b/c@127.0.0.1:{port}/{name}",
    ],
)
def test_urls(postgres, form):
    name = postgres.new_database().rpartition("/")[2]
    edit_together(form.format(dead=free_port(), port=postgres.port, name=name), 1)


def test_the_urls_own_parameters_win(postgres):
    database = PostgreSQL(f"{postgres.url}?connect_timeout=17")
    with closing(database), database.read() as connection:
        assert "connect_timeout=17" in connection.connection.driver_connection.info.dsn


def test_a_locked_table_is_an_outage_and_leaves_no_backend_waiting(postgres):
    url = postgres.new_database()
    with closing(PostgreSQL(url)) as database, psycopg.connect(url) as connection:
        database.migrate()
        connection.execute("LOCK TABLE gmm_models")
        started = time.monotonic()
        with pytest.raises(UnavailableError):
            Catalogue(database).model("m")
        assert time.monotonic() < started + 10
        assert not connection.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall()
