"""How rows get in and results get out. `gmm.data` says what the cells mean.

`read` makes an `Upload` of a body. That opens it as a `Table`, of which each format has one, and
hands it to `matching` for a model or to `training`. `write` encodes the results.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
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
        if name not in ("Training", "Upload", "from_tensors", "read"):
            raise AttributeError(name)
        from app.tables import upload

        return globals().setdefault(name, getattr(upload, name))
