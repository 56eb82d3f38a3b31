"""Give the tables names that no other application has, and record unpublished files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_INDEXED = {
    "models": ["revision"],
    "versions": [],
    "changes": ["name"],
    "jobs": ["name", "status", "finished_at"],
}


def upgrade() -> None:
    for table, columns in _INDEXED.items():
        op.rename_table(table, f"gmm_{table}")
        for column in columns:
            op.drop_index(f"ix_{table}_{column}")
            op.create_index(f"ix_gmm_{table}_{column}", f"gmm_{table}", [column])
    op.create_table(
        "gmm_unpublished",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
    )
