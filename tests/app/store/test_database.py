from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.store.schema import metadata


def test_the_migration_makes_the_tables_that_the_code_uses(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
