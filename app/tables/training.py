"""A table as training data: which columns become features, and why the others do not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from app.tables.cells import gaps_among
from app.tables.columns import Column, Floats, Indices, Table, default_names
from app.tables.matching import Rows, column_names, encode, locate, read_groups, read_weights
from app.tables.options import TableOptions
from app.tables.roles import Role, guess, holds_numbers
from gmm.data.schema import Schema, fold
from gmm.errors import DataError, OptionError

MAX_LEVELS = 1000
_MANY_REPEATS = 3  # rows to an identifier
_ROLE_BY_OPTION = {
    "numeric": Role.NUMBER,
    "categorical": Role.CATEGORY,
    "ignore": "listed in ignore",
    "weight_column": "weight column",
    "group_column": "group column",
    "id_column": "id column",
}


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


@dataclass(frozen=True)
class Training:
    points: Floats
    schema: Schema
    sample_weight: Floats | None
    groups: Indices | None
    ignored_columns: list[IgnoredColumn]
    warnings: list[str]

    def preview(self) -> Preview:
        missing = np.isnan(self.points).sum(axis=0)
        return preview(self.schema, len(self.points), missing, self.ignored_columns, self.warnings)


def preview(
    schema: Schema,
    n_rows: int,
    missing: Iterable[int],
    ignored: list[IgnoredColumn],
    warnings: list[str],
) -> Preview:
    features, levels = schema.features, schema.levels
    return Preview(
        n_rows=n_rows,
        features=list(features),
        levels={name: list(known) for name, known in levels.items()},
        columns=[
            ColumnPreview(name=x, role=Role.CATEGORY if x in levels else Role.NUMBER, missing=n)
            for x, n in zip(features, missing, strict=True)
        ],
        ignored_columns=ignored,
        warnings=warnings,
    )


def prepare(table: Table, options: TableOptions, sample_weight: Any) -> Training:
    names = distinct_names(table, options)
    given = {option: locate(getattr(options, option), names) for option in _ROLE_BY_OPTION}
    verbatim = given["categorical"] + given["group_column"] + given["id_column"]
    columns = list(table.columns(names, range(len(names)), verbatim))
    if not columns or not len(columns[0]):
        raise DataError("there are no rows")
    listed = locate(options.features, names)
    roles = _roles(columns, given, set(range(len(names)) if table.bare and not listed else listed))

    order = dict.fromkeys([*listed, *range(len(names))])
    used = [at for at in order if roles[at] in (Role.NUMBER, Role.CATEGORY)]
    left_out = sorted(set(range(len(names))).difference(used))
    ignored = [IgnoredColumn(name=names[at], reason=str(roles[at])) for at in left_out]
    if not used:
        reasons = ", ".join(f"{column.name!r} ({column.reason})" for column in ignored[:10])
        raise DataError(f"no column is a feature: {reasons}. Name those to use in features")
    levels = {names[at]: _levels(columns[at]) for at in used if roles[at] == Role.CATEGORY}
    schema = Schema(tuple(names[at] for at in used), levels)
    points = encode([columns[at] for at in used], schema, "F")  # no transpose: EM takes any layout
    weights = read_weights(
        [columns[at] for at in given["weight_column"]], sample_weight, len(points)
    )
    if given["group_column"]:
        groups = read_groups(columns[given["group_column"][0]])
        return Training(points, schema, weights, groups, ignored, [])
    identifiers = [columns[at] for at in left_out if roles[at] in (Role.IDENTIFIER, Role.FREE_TEXT)]
    return Training(points, schema, weights, None, ignored, _repeats(identifiers))


def distinct_names(table: Table, options: TableOptions) -> list[str]:
    given, defaults = column_names(table, options), default_names(table.width)
    # Only a first column without a name is an index.
    names = [x if x or not at else defaults[at] for at, x in enumerate(given or defaults)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"two columns are named {twice!r}; rename one", column=twice)
    return names


def _roles(columns: Sequence[Column], given: dict[str, list[int]], required: set[int]) -> list[str]:
    """For each column its role, or the caller's reason to leave it out."""
    chosen: dict[int, str] = {}
    for option, positions in given.items():
        for at in positions:
            earlier = chosen.setdefault(at, option)
            if earlier != option and {earlier, option} & {"numeric", "categorical"}:
                raise OptionError(f"column {columns[at].name!r} is in both {earlier} and {option}")

    roles: list[str] = []
    for at, column in enumerate(columns):
        if at in chosen:
            roles.append(_ROLE_BY_OPTION[chosen[at]])
        elif required and at not in required:
            roles.append("not listed in features")
        else:
            roles.append(_role(column, at in required, alone=len(columns) == 1))
    return roles


def _role(column: Column, required: bool, alone: bool) -> Role:
    try:
        if (required or alone) and holds_numbers(column):  # a lone column is meant as the feature
            return Role.NUMBER
        return Role.CATEGORY if required else guess(column)
    except DataError as error:
        remedy = "To train all the same, list the column in ignore or categorical"
        raise DataError(f"{error}. {remedy}", error.row, error.column) from None


def _levels(column: Column) -> tuple[str, ...]:
    return choose_levels(column.name, count_labels(column))


def count_labels(column: Column) -> dict[str, int]:
    check_count(column.name, column.n_distinct)
    labels, positions = column.labels
    return dict(zip(labels, np.bincount(positions).tolist(), strict=True))


def check_count(name: str, n_labels: int) -> None:
    if n_labels > MAX_LEVELS:
        why = f"has more than {MAX_LEVELS} distinct values, too many for a category"
        raise DataError(f"column {name!r} {why}; leave it out", column=name)


def choose_levels(name: str, counts: Mapping[str, int]) -> tuple[str, ...]:
    if not (labels := counts.keys() - gaps_among(counts)):
        raise DataError(f"column {name!r} has no values; leave it out", column=name)
    return _merge_spellings(labels, counts)


def _merge_spellings(labels: Iterable[str], counts: Mapping[str, int]) -> tuple[str, ...]:
    """The most common of several spellings is the level. In short codes, case counts: Aa, AA."""
    levels: dict[tuple[str | bool, ...], str] = {}
    for label in sorted(labels, key=lambda x: (-counts[x], x)):
        capitals = [letter.isupper() for letter in label if letter.isalpha()]
        levels.setdefault((fold(label), *(capitals if len(fold(label)) <= 2 else ())), label)
    return tuple(sorted(levels.values()))


def widen(schema: Schema, rows: Rows) -> Schema:
    """`schema` with the levels that are new in `rows`, after those that it has."""
    levels = dict(schema.levels)
    for at, n_known in schema.n_levels.items():
        name, column = schema.features[at], rows.columns[at]
        counts, (labels, positions) = count_labels(column), column.labels
        new = (labels[code] for code in np.unique(positions[rows.points[:, at] == n_known]))
        levels[name] += _merge_spellings(new, counts)
        check_count(name, len(levels[name]))
    return Schema(schema.features, levels)


def _repeats(identifiers: list[Column]) -> list[str]:
    """Related rows in different folds would make new rows look rarer than they are."""
    return [
        f"column {column.name!r} is left out, but its {count} values repeat over {len(column)} "
        "rows. If those rows are related, set group_column, or too many new rows will be flagged"
        for column in identifiers
        if 2 < (count := column.n_distinct) <= len(column) / _MANY_REPEATS
    ]
