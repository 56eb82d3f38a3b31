"""A request's body and query, split into its rows and its options."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.tables import media, text, workbook
from app.tables.arrays import ColumnTable, MatrixTable
from app.tables.csv_table import CsvTable
from app.tables.dialect import sniff
from app.tables.json_table import JsonTable, ListTable, read_json, read_lines
from app.tables.matching import Batch, OnError, match, match_plain
from app.tables.npy import read_npy
from app.tables.options import Limits, TableOptions, check_depth, without_nulls
from app.tables.table import Table
from app.tables.training import Training, prepare
from gmm.arrays import Array
from gmm.data.names import fold_name
from gmm.data.options import ColumnOptions
from gmm.data.schema import Schema
from gmm.errors import DataError

_NO_OPTIONS = TableOptions()
_NO_CONTEXT = ColumnOptions()
_TABLE_OPTIONS = frozenset(TableOptions.model_fields)
_DEFAULT_LIMITS = Limits()


@dataclass(slots=True)
class Upload:
    """Rows are read only once it is known what for: `rows` for a model, or `training`."""

    points: Any  # a list, an array, a table, the bytes of a file, or None
    media_type: str
    limits: Limits
    options: dict[str, Any]  # those that are not about the table; not yet validated
    table: TableOptions = _NO_OPTIONS
    sample_weight: Any = None

    @property
    def has_rows(self) -> bool:
        return self.points is not None

    def rows(
        self,
        schema: Schema,
        on_error: OnError = "refuse",
        label_column: str | None = None,
        order: tuple[str, ...] = (),
    ) -> Batch:
        """The rows as a model with this schema takes them.

        Columns without names are those of `order`, by default the schema's.
        """
        plain = self.table is _NO_OPTIONS and self.sample_weight is None and label_column is None
        if plain and not order and (batch := match_plain(self.points, schema)):
            self.limits.check_shape(len(batch.points), 0)
            return batch._replace(errors={}) if on_error == "flag" else batch
        order = order or schema.features
        table = self._open(self.table.features or order, True, label_column)
        options, weights = self.table, self.sample_weight
        try:
            return match(table, schema, order, options, weights, on_error, label_column)
        except DataError as error:
            raise self._explained(error, table) from None

    def widened(self, schema: Schema, features: Collection[str] = ()) -> Schema:
        """`schema` with the levels that these rows add, to update a model of these `features`."""
        sent = self.rows(schema).sent if schema.levels else None
        return schema.widened_by(sent, features) if sent else schema

    def training(self, options: ColumnOptions = _NO_CONTEXT) -> Training:
        """The rows as training data, with each column in its role."""
        table = self._open(self.table.features, flat_is_row=False)
        try:
            return prepare(table, self.table, options, self.sample_weight)
        except DataError as error:
            raise self._explained(error, table) from None

    def _explained(self, error: DataError, table: Table) -> DataError:
        if self.media_type == media.XLSX and error.row is None and self.table.sheet is None:
            remedy = "The first sheet was read; for another, set the option sheet"
            return DataError(f"{error}. {remedy}", column=error.column)
        return table.located(error)

    def _open(
        self, expected: Sequence[str] | None, flat_is_row: bool, label: str | None = None
    ) -> Table:
        points, options, limits = self.points, self.table, self.limits
        one_row = flat_is_row and len(expected or ()) > 1
        if isinstance(points, bytes):
            if self.media_type == media.PARQUET:
                return media.parquet().ParquetTable(points, options.decimal, limits)  # type: ignore[no-any-return]
            if self.media_type == media.XLSX:
                return workbook.open_sheet(points, options, expected or (), limits)
            return CsvTable(points, sniff(points, options, expected or ()), limits)
        if isinstance(points, JsonTable):
            points.decimal = options.decimal
            if points.flat and one_row:
                limits.check_shape(0, points.n_rows)
                points = [points.texts(0).tolist()]
        if isinstance(points, Table):
            return points
        if points is None:
            raise DataError('there are no rows: send them as {"points": [...]} or as a file')
        if not isinstance(points, list | np.ndarray) or getattr(points, "ndim", 1) == 0:
            raise DataError("points must be a list of rows")
        if not len(points):
            raise DataError("there are no rows")
        limits.check_shape(len(points), 0)
        table: Table
        if isinstance(points, np.ndarray) and points.dtype.names:
            table = ColumnTable.of_fields(points, options.decimal)
        elif isinstance(points, np.ndarray):
            table = MatrixTable(points, one_row, options.decimal)
        else:
            table = ListTable(points, None if label else expected, options.decimal, one_row)
        limits.check_shape(0, table.width)
        return table


def read(
    body: bytes,
    content_type: str = "",
    content_encoding: str = "",
    query: Mapping[str, Any] = {},
    limits: Limits = _DEFAULT_LIMITS,
) -> Upload:
    """Unpack a body. Keys beside `points` in JSON are options, and win over those in `query`."""
    media_type, charset = media.request_type(content_type)
    if content_encoding or body.startswith(media.GZIP_MAGIC):
        body = media.decompress(body, content_encoding, limits)
    encoding = query.get("encoding") or charset
    if encoding and media_type in media.TEXT_TYPES and not text.is_utf8(str(encoding)):
        body = b"".join(text.transcoded(io.BytesIO(body), encoding))
    options: dict[str, Any] = {}
    points: Any = body
    if not body:
        points = None
    elif media_type == media.JSON:
        try:
            options = read_json(body, limits)
        except DataError as error:
            raise error if "json" in content_type.lower() else _may_be_a_file(error) from None
        points = options.pop("points", None)
    elif media_type == media.NPY:
        points = read_npy(body)
    elif media_type == media.JSON_LINES:
        points = read_lines(body, limits)
    if not options and not query:
        return Upload(points, media_type, limits, options)

    options = without_nulls(query) | without_nulls(options)
    weights = options.pop("sample_weight", None)
    given = {name: options.pop(name) for name in _TABLE_OPTIONS.intersection(check_depth(options))}
    table = TableOptions.parse(given) if given else _NO_OPTIONS
    return Upload(points, media_type, limits, options, table, weights)


def from_tensors(
    tensors: Mapping[str, Array], schema: Schema, on_error: OnError = "refuse"
) -> Batch:
    """One matrix under any name, or a column under each of the model's names."""
    (name, array), *others = tensors.items()
    is_column = array.shape[1:] in ((), (1,)) and fold_name(name) in map(fold_name, schema.features)
    points = ColumnTable.of_tensors(tensors, schema) if others or is_column else array
    return Upload(points, media.NPY, _DEFAULT_LIMITS, {}).rows(schema, on_error)


def _may_be_a_file(error: DataError) -> DataError:
    others = ", ".join(kind for kind in media.MEDIA_TYPES if kind != media.JSON)
    return DataError(f"{error}. For a file, set Content-Type to one of {others}")
