"""Named columns, and the conversion of callers' rows to the matrix that the package works on."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from typing import Any, Literal, NoReturn

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data import checks, frames
from gmm.data.caching import cached_property
from gmm.data.cells import INFINITE, to_flag
from gmm.data.inference import infer, levels_of
from gmm.data.levels import (
    MAX_ENTITIES,
    MAX_LEVELS,
    Codes,
    check_count,
    merge_spellings,
    to_identifier,
)
from gmm.data.names import check_distinct, default_names, locate
from gmm.data.options import ColumnOptions
from gmm.data.roles import Role, holds_numbers
from gmm.data.table import FEW_ROWS, Column, stack, without_sentinels
from gmm.data.times import to_time, zone_named
from gmm.errors import DataError


@dataclass(frozen=True)
class Schema:
    """The columns of a matrix of rows.

    A categorical cell holds its index in `levels[feature]`; any other number is an unseen level.
    A column in `times` holds seconds since 1970 UTC, and maps to the zone in which times without an
    offset are read. One in `identifiers` holds numbers that are equal where the labels are, and one
    in `flags` holds 0 or 1. A mixture models none of these three kinds.

    `day_first` and `na_values` say how training's cells were read, so that later ones read alike.
    `ignored` has the reason for each column of the table that was not asked for and is no feature.
    """

    features: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    times: Mapping[str, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    day_first: bool | None = None
    na_values: tuple[str, ...] = ()
    ignored: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("features", "identifiers", "flags", "na_values", "warnings"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "levels", {k: tuple(v) for k, v in self.levels.items()})
        check_distinct(self.features)
        if strangers := {*self.levels, *self.times} - set(self.features):
            raise DataError(f"levels or a zone are given for {min(strangers)!r}, not a feature")
        for zone in self.times.values():
            zone_named(zone)

    def __getstate__(self) -> dict[str, Any]:
        """Without the look-up tables, which may be large."""
        return {x.name: getattr(self, x.name) for x in fields(self)}

    @classmethod
    def of(cls, rows: Any, options: ColumnOptions | None = None) -> "Schema":
        """A DataFrame's columns; for an array, x0, x1, …

        With a detector's `options`, columns get their roles as in the service. Without them, every
        column is a feature.
        """
        if (series := frames.by_name(rows)) is not None:
            return cls.of_columns([frames.to_column(*item) for item in series.items()], options)
        for option in ("time_column", "entity_column", "label_column"):
            if name := getattr(options, option, None):
                raise DataError(f"{option}: an array has no column {name!r}; pass a DataFrame")
        schema = cls.unnamed((matrix := as_matrix(rows)).shape[1])
        if options is None or options.na_values:
            return replace(schema, na_values=tuple(options.na_values if options else ()))
        warnings = map(checks.sentinel_warnings, schema.features, matrix.T)
        return replace(schema, warnings=tuple(chain(*warnings)))

    @classmethod
    def of_columns(cls, columns: Sequence[Column], options: ColumnOptions | None) -> "Schema":
        if options is None or not columns or not len(columns[0]):
            levels = {x.name: _declared_levels(x) for x in columns if _is_categorical(x)}
            return cls(tuple(column.name for column in columns), levels)
        na_values = tuple(options.na_values)
        schema = cls(**infer([replace(x, na_values=na_values) for x in columns], options))
        left_out = [
            f"column {name!r} is left out ({why}); to model it, pass a schema"
            for name, why in schema.ignored.items()
            if why != Role.TIMESTAMP
        ]
        return replace(schema, warnings=(*schema.warnings, *left_out))

    @classmethod
    def unnamed(cls, width: int) -> "Schema":
        return cls(default_names(width))

    @property
    def n_levels(self) -> dict[int, int]:
        """The number of levels of each categorical column, by position."""
        return {j: len(self.levels[f]) for j, f in enumerate(self.features) if f in self.levels}

    @cached_property
    def converters(self) -> dict[str, Callable[[Any], float]]:
        """For each column that is not numbers, what a cell becomes in the matrix."""
        found: dict[str, Callable[[Any], float]]
        found = {name: Codes(levels) for name, levels in self.levels.items()}
        for name, zone in self.times.items():
            found[name] = partial(to_time, zone=zone_named(zone), day_first=self.day_first)
        found |= dict.fromkeys(self.identifiers, to_identifier)
        return found | dict.fromkeys(self.flags, to_flag)

    def select(self, names: Iterable[str]) -> "Schema":
        """These columns alone, read as they are here."""
        names = tuple(names)
        return Schema(
            names,
            {name: self.levels[name] for name in names if name in self.levels},
            {name: self.times[name] for name in names if name in self.times},
            tuple(name for name in names if name in self.identifiers),
            tuple(name for name in names if name in self.flags),
            self.day_first,
            self.na_values,
        )

    def locate(self, names: Iterable[str]) -> list[int]:
        """Each feature's position among `names`: exactly, or else ignoring case and spacing."""
        return locate(self.features, names)

    def columns(self, rows: Any) -> list[Column] | None:
        """A DataFrame's columns in this order, matched by name; None if `rows` has no names."""
        if (series := frames.by_name(rows, self.features)) is None:
            return None
        given = list(series.values())
        if self.features != default_names(len(given)) or series.keys() & set(self.features):
            given = [given[position] for position in self.locate(series)]
        return list(map(frames.to_column, self.features, given))

    def encode(self, rows: Any) -> Array:
        """Rows as a matrix in this order. A DataFrame is matched by name."""
        if (columns := self.columns(rows)) is not None:
            return self.encode_columns(columns)
        matrix = as_matrix(rows, self.features)
        if not self.na_values:
            return matrix
        numeric = [name not in self.converters for name in self.features]
        return np.where(numeric, without_sentinels(matrix, self.na_values), matrix)

    def encode_columns(self, columns: Sequence[Column], order: Literal["C", "F"] = "C") -> Floats:
        """The matrix of columns that stand in this order."""
        named = zip(self.features, columns, strict=True)
        return stack([self.encode_column(name, column) for name, column in named], order)

    def encode_column(self, name: str, column: Column, day_first: bool | None = None) -> Floats:
        column = self._with_na_values(column)
        if name in self.ignored:  # nobody asked for it, so its bad cells refuse nothing
            column.faults = {}
        if name in self.converters and len(column) <= FEW_ROWS and day_first is None:
            with suppress(ValueError):  # the bulk conversion below names the row
                return np.array([*map(self.converters[name], column.values())], np.float64)
        if name in self.times:
            day_first = self.day_first if day_first is None else day_first
            return column.times(zone_named(self.times[name]), day_first)
        return column.map(self.converters[name]) if name in self.converters else column.numbers

    def widened(self, rows: Any) -> "Schema":
        """With the levels that a DataFrame adds, after the known ones."""
        columns = self.columns(rows) if self.levels else None
        return self if columns is None else self.widened_by(columns.__getitem__)

    def widened_by(
        self, column_at: Callable[[int], Column], bounded: Collection[str] = ()
    ) -> "Schema":
        """The `bounded` columns may have no more levels than a feature that came as text."""
        levels = dict(self.levels)
        for at, n_known in self.n_levels.items():
            name, counts = self.features[at], self._with_na_values(column_at(at)).counts()
            code = self.converters[name]
            levels[name] += merge_spellings({x: n for x, n in counts.items() if code(x) == n_known})
            check_count(name, len(levels[name]), MAX_LEVELS if name in bounded else MAX_ENTITIES)
        return self if levels == self.levels else replace(self, levels=levels)

    def translate(self, values: Floats, source: "Schema") -> Floats:
        """Rows encoded for `source`, encoded for this schema."""
        positions = self.locate(source.features)
        result = values[:, positions]
        for name, position, cells in zip(self.features, positions, result.T, strict=True):
            theirs = source.features[position]
            if source._kind(theirs) != self._kind(name):
                kinds = f"{self._kind(name)} in one model and {source._kind(theirs)} in the other"
                raise DataError(f"{name!r} is {kinds}", column=name)
            if name in self.levels and (known := source.levels[theirs]) != self.levels[name]:
                codes = np.array([*map(self.converters[name], known), len(self.levels[name])])
                seen = ~np.isnan(cells)
                cells[seen] = codes[known_codes(cells[seen], len(known))]
        return result

    def _kind(self, name: str) -> str:
        if name in self.levels or name in self.times:
            return "categorical" if name in self.levels else "a time"
        return "an identifier" if name in self.identifiers else "numeric"

    def _with_na_values(self, column: Column) -> Column:
        if set(self.na_values) <= set(column.na_values):
            return column
        return replace(column, na_values=(*column.na_values, *self.na_values))


def as_matrix(rows: Any, features: Sequence[str] | None = None) -> Array:
    """Rows as a 2-D array of any real type, copied only if they are not one already.

    A flat list is one column, or one row where there are several `features`.
    """
    try:
        matrix = np.ma.filled(rows.astype(float), np.nan) if np.ma.isMA(rows) else np.asarray(rows)
    except ValueError:
        _refuse_ragged(rows, features)
    if matrix.dtype.names or (matrix.dtype == object and not matrix.ndim):
        raise DataError(f"rows must be an array, a list or a DataFrame, not {type(rows).__name__}")
    if matrix.ndim < 2:
        matrix = matrix.reshape(1, -1) if features and len(features) > 1 else matrix.reshape(-1, 1)
    if matrix.ndim > 2:
        raise DataError(f"rows must form a table, not an array of shape {matrix.shape}")
    if features and matrix.shape[1] != len(features):
        raise DataError(f"row 0 has {matrix.shape[1]} columns; expected {len(features)}", row=0)
    if matrix.dtype.kind in "biuf":
        return matrix
    if not matrix.size:
        return np.empty(matrix.shape)
    names = features or default_names(matrix.shape[1])
    return stack([frames.to_column(*x).numbers for x in zip(names, matrix.T, strict=True)])


def known_codes(cells: Floats, n_levels: int) -> Integers:
    """Categorical cells as indices; all that name no level become `n_levels`."""
    known = (cells >= 0) & (cells < n_levels) & (cells == np.floor(cells))
    return np.where(known, cells, n_levels).astype(np.int64)


def refuse_infinity(matrix: Array, features: Sequence[str] | None, first_row: int = 0) -> NoReturn:
    row, j = np.argwhere(np.isinf(matrix.astype(np.float64, copy=False)))[0].tolist()
    raise DataError.at(first_row + row, features[j] if features else f"x{j}", INFINITE)


def _is_categorical(column: Column) -> bool:
    """Where every column is a feature: by its type, or as text that is not numbers."""
    if column.categorical or column.kind not in "OU":
        return column.categorical
    return any(isinstance(cell, str) for cell in column.sample) and not holds_numbers(column)


def _declared_levels(column: Column) -> tuple[str, ...]:
    if not column.categorical and column.n_distinct > max(50, len(column) // 5):
        raise DataError(
            f"column {column.name!r} is text with {column.n_distinct} different values: drop it, "
            "or give it a categorical dtype",
            column=column.name,
        )
    return levels_of(column, MAX_ENTITIES)


def _refuse_ragged(rows: Any, features: Sequence[str] | None) -> NoReturn:
    sizes = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    width = len(features) if features else sizes[0]
    row = next((i for i, size in enumerate(sizes) if size != width), None)
    if row is None:
        raise DataError("rows must hold numbers, not further lists") from None
    raise DataError(f"row {row} has {sizes[row]} columns; expected {width}", row) from None
