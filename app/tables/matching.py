"""A table's columns matched to a model's features, as the matrix that the model takes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from app.tables.cells import ABSENT, fault, gaps_among, ragged, to_label
from app.tables.columns import Column, Floats, Indices, Table, default_names, stack
from app.tables.options import TableOptions
from gmm.data.schema import Schema, level_codes
from gmm.errors import DataError, OptionError


class Rows(NamedTuple):
    points: Floats  # (n, d), in the order of the schema
    ids: list[Any] | None = None
    sample_weight: Floats | None = None
    columns: Sequence[Column] = ()  # the features as sent, where one is categorical
    groups: Indices | None = None


def match(table: Table, schema: Schema, options: TableOptions, sample_weight: Any) -> Rows:
    names = column_names(table, options) or _positional_names(table, schema.features)
    positions = schema.locate(names)
    if used := [name for name in options.ignore if name in schema.features]:
        raise OptionError(f"ignore: {used[0]!r} is a feature of the model; send it as missing")
    special = (options.id_column, options.weight_column, options.group_column)
    id_at, weight_at, group_at = (locate(name, names) for name in special)
    text = [
        at for at, name in zip(positions, schema.features, strict=True) if name in schema.levels
    ]
    wanted = list(dict.fromkeys(positions + id_at + weight_at + group_at))
    columns = dict(zip(wanted, table.columns(names, wanted, text + id_at + group_at), strict=True))
    features = [columns[at] for at in positions]
    points = encode(features, schema)
    weights = read_weights([columns[at] for at in weight_at], sample_weight, len(points))
    ids = _ids(columns[id_at[0]]) if id_at else None
    groups = read_groups(columns[group_at[0]]) if group_at else None
    return Rows(points, ids, weights, features if schema.levels else (), groups)


def column_names(table: Table, options: TableOptions) -> Sequence[str] | None:
    """The table's own names, or else those that the caller gave."""
    if table.names is not None:
        return table.names
    if options.features and len(options.features) != table.width:
        raise ragged(0, table.width, options.features)
    return options.features


def _positional_names(table: Table, features: Sequence[str]) -> Sequence[str]:
    if table.names is not None:
        return table.names
    if table.width == len(features):
        return features
    # Training may have left out some columns of a file without a header, such as x0 of x0, x1, x2.
    names = default_names(table.width)
    if not table.bare and set(features) <= set(names) and list(features) != names[: len(features)]:
        return names
    raise ragged(0, table.width, features)


def locate(wanted: str | Sequence[str] | None, names: Sequence[str]) -> list[int]:
    """The position of each column that an option names."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    return Schema(tuple(dict.fromkeys(wanted))).locate(names) if wanted else []


def encode(columns: Sequence[Column], schema: Schema, order: Literal["C", "F"] = "C") -> Floats:
    """The matrix of `columns`, which stand in the order of the schema."""
    if not len(columns[0]):
        raise DataError("there are no rows")
    levels = [schema.levels.get(feature) for feature in schema.features]
    pairs = zip(columns, levels, strict=True)
    return stack([x.numbers if known is None else to_codes(x, known) for x, known in pairs], order)


def to_codes(column: Column, levels: Sequence[str]) -> Floats:
    """Each cell's position in `levels`; their count for an unseen level, NaN for a gap."""
    codes: dict[str, float] = dict.fromkeys(gaps_among(levels), np.nan)
    for code, level in enumerate(levels):
        label = to_label(level)
        codes.setdefault({"true": "1", "false": "0"}.get(label, label), code)  # in a numeric array
        codes[label] = code
    labels, positions = column.labels
    if others := set(labels) - codes.keys():
        codes |= level_codes(others, levels)
    return np.array([codes[label] for label in labels], np.float64)[positions]


def read_groups(column: Column) -> Indices:
    """A number for each group. A row without a group is one of its own."""
    labels, positions = column.labels
    alone = np.isin(labels, list(gaps_among(labels)))[positions]
    return np.where(alone, len(labels) + np.arange(len(column)), positions)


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
        raise fault(int(valid.argmin()), columns[0].name, "a weight is a number, 0 or more")
    return np.array(weights)


def _ids(column: Column) -> list[Any]:
    ids = column.to_list()
    for row, cell in enumerate(ids):
        if type(cell) is float and abs(cell) >= 2**53:
            raise fault(row, column.name, "this id has lost digits as a number; send it as text")
        if cell is not None and type(cell) not in (str, int, float, bool):
            why = "the key is absent" if cell is ABSENT else "an id is a number or text"
            raise fault(row, column.name, why)
    return ids


def from_columns(columns: Mapping[str, Any], schema: Schema) -> Floats:
    """The matrix of named lists or one-dimensional arrays."""
    given = [Column(name, cells) for name, cells in columns.items()]
    found = [given[at] for at in schema.locate(columns)]
    for column in found:
        if len(column) != len(found[0]):
            counts = f"{len(column)} rows, but {found[0].name!r} has {len(found[0])}"
            raise DataError(f"column {column.name!r} has {counts}", column=column.name)
    return encode(found, schema)
