"""The catalogue's tables. A change here needs a migration and a new `REVISION`."""

from sqlalchemy import JSON, BigInteger, Column, Double, Integer, MetaData, String, Table

REVISION = "0002"

metadata = MetaData()

# Every name has the prefix, as the database may be another application's too.
revision_table = Table(
    "gmm_revision", metadata, Column("version_num", String(32), primary_key=True)
)

# A row outlives its model's last version, so that no number is used twice.
models = Table(
    "gmm_models",
    metadata,
    Column("name", String, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("n_versions", Integer, nullable=False),
    Column("state", JSON, nullable=False),
)

versions = Table(
    "gmm_versions",
    metadata,
    Column("name", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("summary", JSON, nullable=False),
)

# Files that may exist but are no version: still being written, or deleted. A crash leaves them.
unpublished = Table(
    "gmm_unpublished",
    metadata,
    Column("name", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("since", Double, nullable=False),
)

changes = Table(
    "gmm_changes",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("name", String, nullable=False, index=True),
    Column("change", JSON, nullable=False),
)

jobs = Table(
    "gmm_jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String, nullable=False, index=True),
    Column("status", String, nullable=False, index=True),
    Column("task", JSON, nullable=False),
    Column("idempotency_key", String, unique=True),
    Column("fingerprint", String),
    Column("attempts", Integer, nullable=False),
    Column("lease", String),
    Column("free_at", Double, nullable=False),  # when a worker may next claim the job
    Column("progress", JSON, nullable=False),
    Column("outcome", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double, index=True),
)
