"""How rows get in and results get out. Polars loads only for the CSV and Parquet that need it."""

from app.tables.documents import loads
from app.tables.matching import Rows, from_columns
from app.tables.media import (
    CSV,
    JSON,
    JSON_LINES,
    MEDIA_TYPES,
    NPY,
    NPZ,
    PARQUET,
    RESULT_TYPES,
    decompress,
    media_type_of,
    negotiate,
)
from app.tables.options import Limits, TableOptions, query_options
from app.tables.results import write, write_points
from app.tables.training import IgnoredColumn, Preview, Training
from app.tables.upload import Upload, from_matrix, read

__all__ = [
    "CSV",
    "JSON",
    "JSON_LINES",
    "MEDIA_TYPES",
    "NPY",
    "NPZ",
    "PARQUET",
    "RESULT_TYPES",
    "IgnoredColumn",
    "Limits",
    "Preview",
    "Rows",
    "TableOptions",
    "Training",
    "Upload",
    "decompress",
    "from_columns",
    "from_matrix",
    "loads",
    "media_type_of",
    "negotiate",
    "query_options",
    "read",
    "write",
    "write_points",
]
