"""What a dry run answers."""

from pydantic import BaseModel

from app.tables.table import Skipped
from gmm.data.roles import Role


class IgnoredColumn(BaseModel):
    name: str
    reason: str


class ColumnPreview(BaseModel):
    name: str
    role: Role
    missing: int


class Preview(BaseModel):
    """How a table would be trained on."""

    n_rows: int
    features: list[str]
    levels: dict[str, list[str]]
    columns: list[ColumnPreview]
    ignored_columns: list[IgnoredColumn]
    warnings: list[str]
    skipped: list[Skipped] = []
