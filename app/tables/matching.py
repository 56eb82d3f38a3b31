"""A table's columns matched to a model's, as the matrix that the model takes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from app.costs import spend
from app.tables.options import TableOptions
from app.tables.table import Skipped, Table, ragged
from gmm.arrays import Array, Floats
from gmm.data.cells import ABSENT, to_flag
from gmm.data.levels import to_identifier
from gmm.data.names import default_names, locate
from gmm.data.schema import Schema
from gmm.data.table import FEW_ROWS, NUMBER_TYPES, Column
from gmm.errors import DataError, OptionError

OnError = Literal["refuse", "flag"]


class Batch(NamedTuple):
    """A request's rows."""

    points: Floats  # (n, d), in the order of the schema
    sent: Callable[[int], Column] | None = None  # a column, by its position, as it came
    ids: list[Any] | None = None
    sample_weight: Floats | None = None
    groups: Floats | None = None
    labels: Floats | None = None  # 1 for a known anomaly, else 0
    skipped: Sequence[Skipped] = ()
    errors: Mapping[int, str] | None = None  # by row, for on_error="flag"; bad cells are missing
    lines: Sequence[int] | Array | None = None  # of each row, in a text file

    def line(self, row: int) -> int | None:
        return None if self.lines is None else int(self.lines[row])

    def annotate(self, results: dict[str, Any]) -> dict[str, Any]:
        """`results`, one entry a row, with each row's id and error. A bad row is flagged."""
        if self.ids is not None:
            results = {"id": self.ids, **results}
        if self.errors is None:
            return results
        if "is_anomaly" in results:
            results["is_anomaly"][list(self.errors)] = True
        return {**results, "error": [*map(self.errors.get, range(len(self.points)))]}


def match(
    table: Table,
    schema: Schema,
    order: tuple[str, ...],
    options: TableOptions,
    sample_weight: Any,
    on_error: OnError = "refuse",
    label_column: str | None = None,
) -> Batch:
    """Plain numbers are copied in bulk. Only a column with other cells is read as a `Column`."""
    if (names := column_names(table, options)) is None:
        names = _positional_names(table, order, label_column)
    positions = range(len(names)) if names == schema.features else schema.locate(names)
    if used := [name for name in options.ignore if name in schema.features]:
        raise OptionError(f"ignore: {used[0]!r} is a feature of the model; send it as missing")
    if not table.n_rows:
        raise DataError("there are no rows")
    errors: dict[int, str] | None = None
    if on_error == "flag":
        errors = {row: why for row, _, why in table.faults(names)}
    else:
        table.refuse_broken(names)

    def read(positions: Sequence[int], exact: Collection[int]) -> list[Column]:
        columns = table.columns({at: names[at] for at in positions}, exact)
        for at, column in zip(positions, columns, strict=True):
            column.na_values, column.faults = tuple(options.na_values), errors
            column.meter = _charge_objects
            if at in exact or not column.is_numeric:
                spend(100 * len(column), 1e-4 + 1e-7 * len(column))
        return columns

    def named(name: str | None) -> Column | None:
        return None if name is None else read(at := locate(name, names), at)[0]

    spend(16 * table.n_rows * len(positions), 4e-9 * table.n_rows * len(positions))
    points = None if options.na_values or schema.na_values else table.plain_numbers(positions)
    if points is None:
        points = np.full((table.n_rows, len(positions)), np.inf, order="F")
    sent: dict[int, Column] = {}
    if np.count_nonzero(unread := np.isinf(points)) or schema.converters:
        exact = np.array([name in schema.converters for name in schema.features])
        todo, places = np.flatnonzero(exact | unread.any(axis=0)), np.array(positions)
        sent = dict(zip(todo.tolist(), read(places[todo].tolist(), places[exact]), strict=True))
        for j, cells in sent.items():
            points[:, j] = schema.encode_column(schema.features[j], cells, options.day_first)
    ids = _ids(column) if (column := named(options.id_column)) else None
    weights = read_weights(named(options.weight_column), sample_weight, table.n_rows)
    groups = column.map(to_identifier) if (column := named(options.group_column)) else None
    labels = column.map(to_flag) if (column := named(label_column)) else None
    if errors and table.lines is not None:
        errors = {row: f"line {table.line(row)}, {why}" for row, why in errors.items()}

    def as_sent(j: int) -> Column:
        return sent.get(j) or read([positions[j]], ())[0]

    rest = ids, weights, groups, labels, table.skipped, errors, table.lines
    return Batch(np.ascontiguousarray(points), as_sent, *rest)


def match_plain(points: Any, schema: Schema) -> Batch | None:
    """The fast path, for an array or a list of rows that holds just what the model takes."""
    features, converters, width = schema.features, schema.converters, len(schema.features)
    if schema.na_values:
        return None
    if type(points) is np.ndarray:
        if converters or points.shape[1:] != (width,) or points.dtype.kind not in "fiu":
            return None
        spend(9 * points.size, 3e-9 * points.size)
        matrix = points.astype(np.float64, order="C")
        usable = len(matrix) and not np.count_nonzero(np.isinf(matrix))
        return Batch(matrix, lambda j: Column(features[j], points[:, j])) if usable else None
    if not isinstance(points, list) or not points or getattr(points, "blanks", None):
        return None
    if len(points) > FEW_ROWS:  # parsing has already spent enough for fewer
        spend(50 * width * len(points), (1e-7 * width + 2e-6 * len(converters)) * len(points))
    sent: list[Any] = []
    try:
        pick = itemgetter(*features) if type(points[0]) is dict else None
        for row in points:
            if pick:
                sent += pick(row) if width > 1 else [pick(row)]
            elif type(row) is list and len(row) == width:
                sent += row
            else:
                return None
        cells = sent.copy() if converters else sent
        for name, convert in converters.items():
            j = features.index(name)
            cells[j::width] = map(convert, sent[j::width])
    except (LookupError, TypeError, ValueError):
        return None
    if not NUMBER_TYPES.issuperset(map(type, cells)):
        return None
    matrix = np.array(cells, np.float64).reshape(-1, width)
    return Batch(matrix, lambda j: Column(features[j], sent[j::width]))


def _charge_objects(n_cells: int, nbytes: int) -> None:
    """For cells that become Python objects, and for their text."""
    spend(200 * n_cells + 12 * nbytes, 3e-6 * n_cells + 2e-8 * nbytes)


def column_names(table: Table, options: TableOptions) -> tuple[str, ...] | None:
    """The table's own names, or else those that the caller gave."""
    if table.names is not None or not options.features:
        return table.names
    if len(options.features) != table.width:
        raise DataError.at(0, *ragged(table.width, options.features))
    return tuple(options.features)


def read_weights(column: Column | None, sample_weight: Any, n_rows: int) -> Floats | None:
    """The weights in the weight column, if there is one, or in the option `sample_weight`."""
    if sample_weight is not None:
        if column:
            raise OptionError("give either sample_weight or weight_column")
        if type(sample_weight) is not list or len(sample_weight) != n_rows:
            raise OptionError(f"sample_weight: expected a list of {n_rows} numbers, one a row")
        column = Column("sample_weight", sample_weight)
    if column is None:
        return None
    weights = column.numbers
    if not (valid := weights >= 0).all():
        raise DataError.at(int(valid.argmin()), column.name, "a weight is a number, 0 or more")
    return np.array(weights)


def _positional_names(
    table: Table, features: tuple[str, ...], label: str | None
) -> tuple[str, ...]:
    # Training on a file without a header may have left out or moved columns, such as x0.
    names = () if table.bare else default_names(table.width)
    if set(features) <= set(names) and features != names[: len(features)]:
        return names
    if table.width == len(features):
        return features
    if table.width == len(features) + 1 and label is not None:
        return (*features, label)
    raise DataError.at(0, *ragged(table.width, features))


def _ids(column: Column) -> list[Any]:
    ids = column.to_list()
    for row, cell in enumerate(ids):
        if hasattr(cell, "isoformat"):
            ids[row] = cell.isoformat()
        elif why := _unfit_as_id(cell):
            column.refuse(row, why)
            ids[row] = None
    return ids


def _unfit_as_id(cell: Any) -> str | None:
    if type(cell) is float and abs(cell) >= 2**53:
        return "this id has lost digits as a number; send it as text"
    if cell is not None and type(cell) not in (str, int, float, bool):
        return "the key is absent" if cell is ABSENT else "an id is a number or text"
    return None
