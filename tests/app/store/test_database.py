from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.store.database import SQLite
from app.store.schema import REVISION, metadata, revision_table


def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    with closing(SQLite(tmp_path / "behind.db")) as database:
        with database.write() as connection:
            revision_table.create(connection)
        database.migrate()
        with database.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
            assert connection.scalar(revision_table.select()) == REVISION


def test_workers_that_start_together_set_up_one_catalogue(tmp_path):
    def start(path):
        with closing(SQLite(path)) as database:
            database.migrate()
            with database.read() as connection:
                mode = connection.exec_driver_sql("PRAGMA journal_mode").scalar()
                return mode, connection.scalars(revision_table.select()).all()

    with ThreadPoolExecutor(8) as pool:
        for attempt in range(10):
            found = pool.map(start, [tmp_path / f"{attempt}.db"] * 8)
            assert list(found) == [("wal", [REVISION])] * 8
