"""Schema inference: which columns of a table a detector learns from, and why not the others."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gmm.data import checks
from gmm.data.levels import MAX_ENTITIES, MAX_LEVELS, check_spellings, choose_levels
from gmm.data.names import locate
from gmm.data.options import ColumnOptions
from gmm.data.roles import Role, guess, holds_numbers
from gmm.data.table import Column
from gmm.data.times import zone_named
from gmm.errors import DataError, OptionError

_CONTEXT = {"time_column": Role.TIME, "entity_column": Role.ENTITY, "label_column": Role.LABEL}
_MIN_ROWS_PER_IDENTIFIER = 3  # with fewer, a value's rows say little about each other
_MOST_IDENTIFIERS = 4  # kept for the detector to look at, since each costs a column of memory


def infer(
    columns: Sequence[Column],
    options: ColumnOptions,
    chosen: Mapping[str, str] = {},
    required: Collection[str] = (),
) -> dict[str, Any]:
    """The fields of a `Schema`.

    `chosen` has the caller's role for a column, or reason to leave it out. A `required` column is
    a feature, whatever it looks like.
    """
    zone_named(options.timezone)
    named = {column.name: column for column in columns}
    context = _context(named, options, chosen)
    roles = {
        name: chosen.get(name) or _role(column, name in required, alone=len(named) == 1)
        for name, column in named.items()
        if all(column is not other for other in context.values())
    }
    features = [name for name, role in roles.items() if role in (Role.NUMBER, Role.CATEGORY)]
    ignored = {name: str(role) for name, role in roles.items() if name not in features}
    if not features:
        reasons = ", ".join(f"{name!r} ({why})" for name, why in list(ignored.items())[:10])
        raise DataError(f"no column is a feature: {reasons}. Name those to use in features")
    levels = {
        name: levels_of(named[name], MAX_ENTITIES if named[name].categorical else MAX_LEVELS)
        for name in features
        if roles[name] == Role.CATEGORY
    }
    # A context column goes by the name that its option gave it.
    time, entity, label = (getattr(options, option) for option in _CONTEXT)
    if entity is not None:
        levels[entity] = levels_of(context[Role.ENTITY], MAX_ENTITIES)
    if time is None:
        stamps = (x for x in ignored if roles[x] == Role.TIMESTAMP and _parses(named[x], options))
        time = next(stamps, None)
    day_first = options.day_first
    if time is not None and day_first is None:
        day_first = (context[Role.TIME] if Role.TIME in context else named[time]).day_first
    identifiers = [
        name
        for name in ignored
        if roles[name] in (Role.IDENTIFIER, Role.FREE_TEXT)
        and 2 < named[name].n_distinct <= len(named[name]) / _MIN_ROWS_PER_IDENTIFIER
    ][:_MOST_IDENTIFIERS]
    warnings: list[str] = []
    for name in features:
        if name not in chosen and name not in required:
            warnings += checks.role_warnings(named[name], roles[name])
        if roles[name] == Role.NUMBER:
            warnings += checks.sentinel_warnings(name, named[name].numbers)
    return {
        "features": [*features, *(x for x in (time, entity, label) if x is not None), *identifiers],
        "levels": levels,
        "times": {} if time is None else {time: options.timezone},
        "identifiers": identifiers,
        "flags": [] if label is None else [label],
        "day_first": day_first,
        "na_values": options.na_values,
        "ignored": ignored,
        "warnings": warnings,
    }


def levels_of(column: Column, limit: int) -> tuple[str, ...]:
    check_spellings(column.name, column.n_distinct, limit)
    return choose_levels(column.name, column.counts(), limit)


def _context(
    named: dict[str, Column], options: ColumnOptions, chosen: Mapping[str, str]
) -> dict[Role, Column]:
    names = list(named)
    found: dict[Role, Column] = {}
    for option, role in _CONTEXT.items():
        for name in (names[at] for at in locate(getattr(options, option), names)):
            clash = chosen.get(name) in (Role.NUMBER, Role.CATEGORY) and role != Role.ENTITY
            if clash or any(named[name] is other for other in found.values()):
                raise OptionError(f"{option}: column {name!r} has another role already")
            found[role] = named[name]
    return found


def _role(column: Column, required: bool, alone: bool) -> Role:
    try:
        if column.categorical and required:
            return Role.CATEGORY
        if (required or alone) and holds_numbers(column):  # a lone column is meant as the feature
            return Role.NUMBER
        return Role.CATEGORY if required or column.categorical else guess(column)
    except DataError as error:
        remedy = "To train all the same, list the column in ignore or categorical"
        remedy += ", or the cell in na_values"
        raise DataError(f"{error}. {remedy}", error.row, error.column) from None


def _parses(column: Column, options: ColumnOptions) -> bool:
    sample = Column(column.name, column.sample)
    try:
        if (day_first := options.day_first) is None:
            day_first = column.day_first
        return bool(np.isfinite(sample.times(zone_named(options.timezone), day_first)).any())
    except DataError:
        return False
