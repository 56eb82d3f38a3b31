"""Named columns, and the conversion of callers' rows to the matrix that the package works on."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data import frames
from gmm.errors import DataError


@dataclass(frozen=True)
class Schema:
    """The columns of a matrix of rows.

    A categorical cell holds its index in `levels[feature]`; any other number is an unseen level.
    A column in `times` holds seconds since 1970 UTC, and maps to the zone in which times without an
    offset are read. One in `identifiers` holds numbers that are equal where the labels are. A
    mixture models neither kind: they tell a detector when a row was, and whose.
    """

    features: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    times: Mapping[str, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))
        object.__setattr__(self, "levels", {k: tuple(v) for k, v in self.levels.items()})
        if len(set(self.features)) < len(self.features):
            twice = next(name for name in self.features if self.features.count(name) > 1)
            raise DataError(f"two columns are named {twice!r}; rename one", column=twice)
        if strangers := set(self.levels) - set(self.features):
            raise DataError(f"levels are given for {min(strangers)!r}, which is not a feature")

    @classmethod
    def of(cls, rows: Any) -> "Schema":
        """A DataFrame's names, with its text columns as categories; for an array, x0, x1, …"""
        if (columns := frames.columns(rows)) is None:
            return cls.unnamed(as_matrix(rows).shape[1])
        levels = {name: frames.levels(column, name) for name, column in columns.items()}
        return cls(tuple(columns), {k: v for k, v in levels.items() if v is not None})

    @classmethod
    def unnamed(cls, width: int) -> "Schema":
        return cls(tuple(f"x{j}" for j in range(width)))

    @property
    def n_levels(self) -> dict[int, int]:
        """The number of levels of each categorical column, by position."""
        return {j: len(self.levels[f]) for j, f in enumerate(self.features) if f in self.levels}

    def locate(self, names: Iterable[str]) -> list[int]:
        """Each feature's position among `names`: exactly, or else ignoring case and spacing."""
        names = list(names)
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        own = set(self.features)
        for position, name in enumerate(names):
            exact.setdefault(name, []).append(position)
            if name not in own:
                loose.setdefault(_folded(name), []).append(position)
        positions = []
        for feature in self.features:
            found = exact.get(feature) or loose.pop(_folded(feature), [])
            if len(found) > 1:
                rivals = " and ".join(repr(names[position]) for position in found[:3])
                raise DataError(f"columns {rivals} both match {feature!r}", column=feature)
            if not found:
                near = difflib.get_close_matches(feature, [n for n in names if n not in own], n=1)
                hint = f"; is {near[0]!r} a misspelling of it?" if near else ""
                raise DataError(f"column {feature!r} is absent{hint}", column=feature)
            positions.append(found[0])
        return positions

    def encode(self, rows: Any) -> Array:
        """Rows as a matrix in this order. A DataFrame is matched by name."""
        if (columns := frames.columns(rows, self.features)) is None:
            return as_matrix(rows, self.features)
        unnamed = self == Schema.unnamed(len(columns)) and columns.keys().isdisjoint(self.features)
        given = list(columns.values())
        ordered = given if unnamed else [given[position] for position in self.locate(columns)]
        return np.column_stack([*map(self._encode_column, self.features, ordered)])

    def translate(self, values: Floats, source: "Schema") -> Floats:
        """Rows encoded for `source`, encoded for this schema."""
        positions = self.locate(source.features)
        result = values[:, positions]
        for feature, position, cells in zip(self.features, positions, result.T, strict=True):
            theirs = source.levels.get(source.features[position])
            if (feature in self.levels) != (theirs is not None):
                raise DataError(f"{feature!r} is categorical in only one of the two models")
            if theirs is not None:
                codes = np.append(self._encode_column(feature, theirs), len(self.levels[feature]))
                seen = ~np.isnan(cells)
                cells[seen] = codes[known_codes(cells[seen], len(theirs))]
        return result

    def _encode_column(self, feature: str, column: Any) -> Floats:
        if feature not in self.levels:
            return as_matrix(np.asarray(column)[:, None], [feature])[:, 0].astype(np.float64)
        texts = frames.texts(column)
        codes = level_codes({text for text in texts if text is not None}, self.levels[feature])
        return np.array([np.nan if text is None else codes[text] for text in texts], float)


def level_codes(labels: Iterable[str], levels: Sequence[str]) -> dict[str, int]:
    """Each label's position in `levels`, exactly or else as `fold` has it; their count if new."""
    exact = {level: code for code, level in enumerate(levels)}
    codes = {label: exact.get(label, len(levels)) for label in labels}
    if others := codes.keys() - exact.keys():
        alike = {fold(level): code for level, code in exact.items()}
        codes |= {label: alike.get(fold(label), len(levels)) for label in others}
    return codes


def fold(label: str) -> str:
    """What "Phone", "PHONE" and "phone." have in common."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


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
    numbers = np.empty(matrix.shape)
    for (row, j), cell in np.ndenumerate(matrix):
        try:
            if isinstance(cell, complex | np.complexfloating | np.datetime64):
                raise TypeError
            numbers[row, j] = np.nan if frames.absent(cell) else float(cell)
        except (TypeError, ValueError, OverflowError):
            refuse_cell(f"{str(cell)[:40]!r} is not a number", row, j, features)
    return numbers


def known_codes(cells: Floats, n_levels: int) -> Integers:
    """Categorical cells as indices; all that name no level become `n_levels`."""
    return np.where(np.isin(cells, range(n_levels)), cells, n_levels).astype(np.int64)


def refuse_cell(fault: str, row: int, j: int, features: Sequence[str] | None) -> NoReturn:
    column = features[j] if features else f"x{j}"
    raise DataError(f"row {row}, column {column!r}: {fault}", row, column) from None


def refuse_infinity(matrix: Array, features: Sequence[str] | None, first_row: int = 0) -> NoReturn:
    row, j = np.argwhere(np.isinf(matrix.astype(np.float64, copy=False)))[0].tolist()
    refuse_cell("infinity is not a value; leave the cell empty", first_row + row, j, features)


def _refuse_ragged(rows: Any, features: Sequence[str] | None) -> NoReturn:
    sizes = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    width = len(features) if features else sizes[0]
    row = next((i for i, size in enumerate(sizes) if size != width), None)
    if row is None:
        raise DataError("rows must hold numbers, not further lists") from None
    raise DataError(f"row {row} has {sizes[row]} columns; expected {width}", row) from None


def _folded(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
