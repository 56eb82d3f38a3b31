"""How rows get in and results get out. `gmm.data` says what the cells mean."""

from typing import TYPE_CHECKING, Any

from app.tables.matching import Batch, OnError
from app.tables.media import (
    CSV,
    JSON,
    JSON_LINES,
    MEDIA_TYPES,
    NPY,
    NPZ,
    PARQUET,
    RESULT_TYPES,
    XLSX,
    decompress,
    negotiate,
)
from app.tables.options import Limits, TableOptions, query_options, without_nulls
from app.tables.preview import IgnoredColumn, Preview
from app.tables.results import skipped_header, write, write_json, write_points
from app.tables.table import Skipped

if TYPE_CHECKING:
    from app.tables.training import Training
    from app.tables.upload import Upload, from_tensors, read
else:

    def __getattr__(name: str) -> Any:
        """The parsers load Numba, which the command line does without."""
        if name not in __all__:
            raise AttributeError(name)
        from app.tables import upload

        return globals().setdefault(name, getattr(upload, name))


__all__ = [
    "CSV",
    "JSON",
    "JSON_LINES",
    "MEDIA_TYPES",
    "NPY",
    "NPZ",
    "PARQUET",
    "RESULT_TYPES",
    "XLSX",
    "Batch",
    "IgnoredColumn",
    "Limits",
    "OnError",
    "Preview",
    "Skipped",
    "TableOptions",
    "Training",
    "Upload",
    "decompress",
    "from_tensors",
    "negotiate",
    "query_options",
    "read",
    "skipped_header",
    "without_nulls",
    "write",
    "write_json",
    "write_points",
]
