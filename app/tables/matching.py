"""A table's columns matched to a model's, as the matrix that the model takes."""

from collections.abc import Callable, Collection, Mapping, Sequence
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
from gmm.data.table import Column, stack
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
    options: TableOptions,
    sample_weight: Any,
    on_error: OnError = "refuse",
    label_column: str | None = None,
) -> Batch:
    names = column_names(table, options) or _positional_names(table, schema.features, label_column)
    positions = _positions(schema.features, names)
    if used := [name for name in options.ignore if name in schema.features]:
        raise OptionError(f"ignore: {used[0]!r} is a feature of the model; send it as missing")
    if not table.n_rows:
        raise DataError("there are no rows")
    errors: dict[int, str] | None = None
    if on_error == "flag":
        errors = {row: why for row, _, why in table.faults(names)}
    elif table.broken:
        table.refuse_broken(names)

    def sent(j: int) -> Column:
        at = positions[j]
        return columns[at] if at in columns else table.columns({at: names[at]})[0]

    columns: dict[int, Column] = {}
    spend(16 * table.n_rows * len(positions), 4e-9 * table.n_rows * len(positions))
    points = None if options.na_values or schema.na_values else table.plain_numbers(positions)
    odd: Collection[int] = range(len(positions))
    if points is not None:
        unread = np.isinf(points)
        odd = set(np.flatnonzero(unread.any(axis=0)).tolist()) if np.count_nonzero(unread) else ()
    special = (options.id_column, options.weight_column, options.group_column, label_column)
    if points is not None and not (
        odd or schema.converters or any(special) or sample_weight is not None
    ):
        return Batch(
            points,
            sent,
            None,
            None,
            None,
            None,
            table.skipped,
            _with_lines(errors, table),
            table.lines,
        )
    todo = [j for j, name in enumerate(schema.features) if j in odd or name in schema.converters]
    id_at, weight_at, group_at, label_at = ([] if x is None else locate(x, names) for x in special)
    exact = (
        [positions[j] for j in todo if schema.features[j] in schema.converters] + id_at + group_at
    )
    wanted = {at: names[at] for at in [positions[j] for j in todo] + exact + weight_at + label_at}
    columns = dict(zip(wanted, table.columns(wanted, exact), strict=True))
    for at, column in columns.items():
        column.na_values, column.faults = tuple(options.na_values), errors
        column.meter = charge_conversion
        if at in exact or not column.is_numeric:
            spend(100 * len(column), 1e-4 + 1e-7 * len(column))

    encoded = [
        schema.encode_column(schema.features[j], columns[positions[j]], options.day_first)
        for j in todo
    ]
    if points is None:
        points = stack(encoded)
    else:
        for j, values in zip(todo, encoded, strict=True):
            points[:, j] = values
    ids = _ids(columns[id_at[0]]) if id_at else None
    weights = read_weights([columns[at] for at in weight_at], sample_weight, len(points))
    groups = columns[group_at[0]].map(to_identifier) if group_at else None
    labels = columns[label_at[0]].map(to_flag) if label_at else None
    return Batch(
        points,
        sent,
        ids,
        weights,
        groups,
        labels,
        table.skipped,
        _with_lines(errors, table),
        table.lines,
    )


def charge_conversion(n_cells: int, nbytes: int) -> None:
    """For cells that become Python objects, and for their text."""
    spend(200 * n_cells + 12 * nbytes, 3e-6 * n_cells + 2e-8 * nbytes)


def column_names(table: Table, options: TableOptions) -> tuple[str, ...] | None:
    """The table's own names, or else those that the caller gave."""
    if table.names is not None or not options.features:
        return table.names
    if len(options.features) != table.width:
        raise DataError.at(0, *ragged(table.width, options.features))
    return tuple(options.features)


def read_weights(columns: list[Column], sample_weight: Any, n_rows: int) -> Floats | None:
    """The weights in the weight column, if there is one, or in the option `sample_weight`."""
    if sample_weight is not None:
        if columns:
            raise OptionError("give either sample_weight or weight_column")
        if type(sample_weight) is not list or len(sample_weight) != n_rows:
            raise OptionError(f"sample_weight: expected a list of {n_rows} numbers, one a row")
        columns = [Column("sample_weight", sample_weight)]
    if not columns:
        return None
    weights = columns[0].numbers
    if not (valid := weights >= 0).all():
        raise DataError.at(int(valid.argmin()), columns[0].name, "a weight is a number, 0 or more")
    return np.array(weights)


def _with_lines(errors: dict[int, str] | None, table: Table) -> dict[int, str] | None:
    if not errors or table.lines is None:
        return errors
    return {row: f"line {table.line(row)}, {why}" for row, why in errors.items()}


def _positions(features: tuple[str, ...], names: tuple[str, ...]) -> Sequence[int]:
    return range(len(names)) if names == features else locate(features, names)


def _positional_names(
    table: Table, features: tuple[str, ...], label: str | None
) -> tuple[str, ...]:
    if table.names is not None:
        return table.names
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
        if type(cell) is float and abs(cell) >= 2**53:
            column.refuse(row, "this id has lost digits as a number; send it as text")
        elif cell is ABSENT:
            column.refuse(row, "the key is absent")
        elif hasattr(cell, "isoformat"):
            ids[row] = cell.isoformat()
            continue
        elif cell is None or type(cell) in (str, int, float, bool):
            continue
        else:
            column.refuse(row, "an id is a number or text")
        ids[row] = None
    return ids
