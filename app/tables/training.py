"""A table as training data: the caller's options as roles, and a preview of the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.tables.matching import column_names, read_weights
from app.tables.options import TableOptions
from app.tables.preview import ColumnPreview, IgnoredColumn, Preview
from app.tables.table import Skipped, Table
from gmm.arrays import Floats, Integers
from gmm.data.inference import infer
from gmm.data.levels import to_identifier
from gmm.data.names import check_distinct, default_names, locate
from gmm.data.options import CellOptions, ColumnOptions
from gmm.data.roles import Role
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.table import Column
from gmm.errors import DataError, OptionError

_ROLE_BY_OPTION = {
    "numeric": Role.NUMBER,
    "categorical": Role.CATEGORY,
    "ignore": "listed in ignore",
    "weight_column": "weight column",
    "group_column": "group column",
    "id_column": "id column",
}


@dataclass(frozen=True)
class Training:
    points: Any  # a matrix; or partitions, which carry their weights and groups
    schema: Schema
    options: ColumnOptions
    skipped: Sequence[Skipped] = ()
    sample_weight: Floats | None = None
    groups: Floats | None = None
    grouped: bool = False

    @property
    def ignored_columns(self) -> list[IgnoredColumn]:
        return [IgnoredColumn(name=x, reason=why) for x, why in self.schema.ignored.items()]

    @property
    def warnings(self) -> list[str]:
        """In addition to the schema's: related rows in different folds bias the calibration."""
        return [
            f"column {name!r} is left out, but its values repeat. If those rows are related, set "
            "group_column, or too many new rows will be flagged"
            for name in self.schema.identifiers
            if not self.grouped and self.options.entity_column is None
        ]

    def preview(self) -> Preview:
        schema, points = self.schema, self.points
        rows = points if isinstance(points, Partitioned) else Rows(points, schema)
        missing = np.sum(list(rows.map(_count_missing)), axis=0)
        roles = dict.fromkeys(schema.levels, Role.CATEGORY) | dict.fromkeys(schema.times, Role.TIME)
        roles |= dict.fromkeys(schema.flags, Role.LABEL)
        if self.options.entity_column is not None:
            roles[self.options.entity_column] = Role.ENTITY
        columns = [
            ColumnPreview(name=name, role=roles.get(name, Role.NUMBER), missing=count)
            for name, count in zip(schema.features, missing, strict=True)
            if name not in schema.ignored
        ]
        return Preview(
            n_rows=rows.size[0],
            features=[x.name for x in columns if x.role in (Role.NUMBER, Role.CATEGORY)],
            levels={
                x.name: list(schema.levels[x.name]) for x in columns if x.role == Role.CATEGORY
            },
            columns=columns,
            ignored_columns=self.ignored_columns,
            warnings=[*schema.warnings, *self.warnings],
            skipped=list(self.skipped),
        )


class Plan:
    """What the options say of each column, before any is read."""

    def __init__(
        self, names: Sequence[str], bare: bool, table: TableOptions, options: ColumnOptions
    ) -> None:
        self.table, self.options = table, options
        given = {x: [names[at] for at in locate(getattr(table, x), names)] for x in _ROLE_BY_OPTION}
        self.weight_column, self.group_column = given["weight_column"], given["group_column"]
        chosen: dict[str, str] = {}
        for option, columns in given.items():
            for name in columns:
                earlier = chosen.setdefault(name, option)
                if earlier != option and {earlier, option} & {"numeric", "categorical"}:
                    raise OptionError(f"column {name!r} is in both {earlier} and {option}")
        self.required = [names[at] for at in locate(table.features, names)]
        if bare and not self.required:
            self.required = list(names)
        self.order = list(dict.fromkeys([*self.required, *names]))
        unlisted = set(names).difference(self.required) if self.required else set()
        self.roles = dict.fromkeys(unlisted, "not listed in features")
        self.roles |= {name: _ROLE_BY_OPTION[option] for name, option in chosen.items()}
        context = (options.time_column, options.entity_column, options.label_column)
        named = [names[at] for name in context for at in locate(name, names)]
        self.exact = {*named, *given["categorical"], *self.group_column}
        used = {*self.exact, *given["numeric"], *self.weight_column}
        self.read = [name for name in names if name in used or name not in self.roles]

    def schema(self, columns: Mapping[str, Column]) -> Schema:
        """Given the columns in `read`, or a sample of them."""
        reading = {name: getattr(self.table, name) for name in CellOptions.model_fields}
        options = self.options.model_copy(update=reading)
        everything = [columns.get(name, Column(name, [])) for name in self.order]
        for column in everything:
            column.na_values = tuple(self.table.na_values)
        return Schema(**infer(everything, options, self.roles, set(self.required)))

    def weights_and_groups(
        self, columns: Mapping[str, Column], n_rows: int, sample_weight: Any = None
    ) -> tuple[Floats | None, Floats | None]:
        weights, groups = (
            columns[x[0]] if x else None for x in (self.weight_column, self.group_column)
        )
        identifiers = groups.map(to_identifier) if groups else None
        return read_weights(weights, sample_weight, n_rows), identifiers


def prepare(
    table: Table, table_options: TableOptions, options: ColumnOptions, sample_weight: Any
) -> Training:
    names = distinct_names(table, table_options)
    plan = Plan(names, table.bare, table_options, options)
    if not table.n_rows or not names:
        raise DataError("there are no rows")
    table.refuse_broken(names)
    wanted = dict(zip(locate(plan.read, names), plan.read, strict=True))
    exact = [at for at, name in wanted.items() if name in plan.exact]
    columns = dict(zip(plan.read, table.columns(wanted, exact), strict=True))
    schema = plan.schema(columns)
    ordered = [columns[plan.read[at]] for at in schema.locate(plan.read)]
    points = schema.encode_columns(ordered, "F")  # no transpose: EM takes any layout
    weights, groups = plan.weights_and_groups(columns, len(points), sample_weight)
    return Training(points, schema, options, table.skipped, weights, groups, groups is not None)


def distinct_names(table: Table, options: TableOptions) -> tuple[str, ...]:
    given, defaults = column_names(table, options), default_names(table.width)
    # Only a first column without a name is an index.
    names = tuple(x if x or not at else defaults[at] for at, x in enumerate(given or defaults))
    check_distinct(names)
    return names


def _count_missing(rows: Rows) -> Integers:
    return np.asarray(np.count_nonzero(np.isnan(rows.values), axis=0))
