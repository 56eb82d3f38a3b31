"""Run by Alembic, inside the transaction that `Database.migrate` holds."""

from alembic import context

from app.store.schema import stamp

context.configure(connection=context.config.attributes["connection"], version_table=stamp.name)
context.run_migrations()
