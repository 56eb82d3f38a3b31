"""A request's body and query, split into its rows and its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.tables import media
from app.tables.arrays import ArrayTable, read_npy
from app.tables.columns import Floats, Table
from app.tables.dialect import sniff
from app.tables.documents import ListTable, plain_csv, plain_matrix, read_json, read_lines
from app.tables.matching import Rows, match
from app.tables.options import Limits, TableOptions, check_depth
from app.tables.training import Training, prepare, widen
from gmm.data.schema import Schema
from gmm.errors import DataError

_NO_OPTIONS = TableOptions()
_TABLE_OPTIONS = frozenset(TableOptions.model_fields)
_DEFAULT_LIMITS = Limits()


@dataclass(slots=True)
class Upload:
    points: Any  # a list, an array, the bytes of a CSV or Parquet file, or None
    media_type: str
    limits: Limits
    options: dict[str, Any]  # those that are not about the table; not yet validated
    table: TableOptions = _NO_OPTIONS
    sample_weight: Any = None

    @property
    def has_rows(self) -> bool:
        return self.points is not None

    def rows(self, schema: Schema) -> Rows:
        """The rows as a model with this schema takes them."""
        if self.table is _NO_OPTIONS and self.sample_weight is None and not schema.levels:
            points = _ready_matrix(self.points, self.media_type, schema.features)
            if points is not None:
                self.limits.check_shape(len(points), 0)
                return Rows(points)
        table = self._open(self.table.features or schema.features, flat_is_row=True)
        return match(table, schema, self.table, self.sample_weight)

    def widened(self, schema: Schema) -> Schema:
        """`schema` with the levels that these rows add, for updating a model."""
        return widen(schema, self.rows(schema)) if schema.levels else schema

    def training(self) -> Training:
        """The rows as training data, with the features chosen."""
        table = self._open(self.table.features, flat_is_row=False)
        return prepare(table, self.table, self.sample_weight)

    def _open(self, expected: Sequence[str] | None, flat_is_row: bool) -> Table:
        points = self.points
        if isinstance(points, bytes):
            return self._open_file(points, expected or ())
        if points is None:
            raise DataError('there are no rows: send them as {"points": [...]} or as a file')
        if not isinstance(points, list | np.ndarray) or getattr(points, "ndim", 1) == 0:
            raise DataError("points must be a list of rows")
        if not len(points):
            raise DataError("there are no rows")
        one_row = flat_is_row and len(expected or ()) > 1
        self.limits.check_shape(len(points), 0)
        table: Table
        if isinstance(points, np.ndarray):
            if points.ndim == 1 and not points.dtype.names:
                points = points[None] if one_row else points[:, None]
            table = ArrayTable(points)
        else:
            if type(points[0]) not in (list, dict):
                points = [points] if one_row else [[cell] for cell in points]
            table = ListTable(points, expected, self.table.decimal)
        self.limits.check_shape(0, table.width)
        return table

    def _open_file(self, file: bytes, expected: Sequence[str]) -> Table:
        from app.tables.delimited import CsvTable
        from app.tables.frames import ParquetTable

        if self.media_type == media.CSV:
            return CsvTable(file, sniff(file, self.table, expected), self.limits)
        return ParquetTable(file, self.table.decimal, self.limits)


def _ready_matrix(points: Any, media_type: str, features: tuple[str, ...]) -> Floats | None:
    """The short way for rows that are just the model's numbers; None where more care is due."""
    if type(points) is list:
        return plain_matrix(points, features)
    if type(points) is bytes and media_type == media.CSV:
        return plain_csv(points, features)
    if type(points) is np.ndarray and points.shape[1:] == (len(features),) and points.size:
        matrix = points.astype(np.float64, order="C") if points.dtype.kind in "fiu" else None
        return None if matrix is None or np.isinf(matrix).any() else matrix
    return None


def read(
    body: bytes,
    content_type: str = "",
    content_encoding: str = "",
    query: Mapping[str, Any] = {},
    limits: Limits = _DEFAULT_LIMITS,
) -> Upload:
    """Unpack a body. Keys beside `points` in JSON are options, and win over those in `query`."""
    media_type = media.request_type(content_type)
    if content_encoding or body.startswith(media.GZIP_MAGIC):
        body = media.decompress(body, content_encoding, limits)
    options: dict[str, Any] = {}
    points: Any = body
    if not body:
        points = None
    elif media_type == media.JSON:
        options = read_json(body)
        points = options.pop("points", None)
    elif media_type == media.NPY:
        points = read_npy(body)
    elif media_type == media.JSON_LINES:
        points = read_lines(body, limits)
    if not options and not query:
        return Upload(points, media_type, limits, options)

    options = {**query, **options}
    weights = options.pop("sample_weight", None)
    given = {name: options.pop(name) for name in _TABLE_OPTIONS.intersection(check_depth(options))}
    table = TableOptions.parse(given) if given else _NO_OPTIONS
    return Upload(points, media_type, limits, options, table, weights)


def from_matrix(array: NDArray[Any], schema: Schema) -> Floats:
    """An unnamed array of any type as a model with this schema takes it."""
    return Upload(array, media.NPY, _DEFAULT_LIMITS, {}).rows(schema).points
