"""Run by Alembic, inside the transaction that `Database.migrate` holds."""

from alembic import context

from app.store.schema import revision_table

context.configure(
    connection=context.config.attributes["connection"], version_table=revision_table.name
)
context.run_migrations()
