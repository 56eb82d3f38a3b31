"""Named columns, and the conversion of callers' rows to the matrix that the package works on."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.errors import DataError


@dataclass(frozen=True)
class Schema:
    """The columns of a matrix of rows.

    A categorical cell holds its index in `levels[feature]`; any other number is an unseen level.
    """

    features: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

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
        if not _is_frame(rows):
            return cls.unnamed(as_matrix(rows).shape[1])
        levels = {}
        for name in rows.columns:
            if (texts := _texts(rows[name], str(name))) is not None:
                levels[str(name)] = tuple(sorted({text for text in texts if text is not None}))
        return cls(tuple(map(str, rows.columns)), levels)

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
        if not _is_frame(rows):
            return as_matrix(rows, self.features)
        names = list(rows.columns)
        unnamed = self == Schema.unnamed(len(names)) and not {*self.features} & {*map(str, names)}
        positions = range(len(names)) if unnamed else self.locate(map(str, names))
        columns = [rows[names[position]] for position in positions]
        return np.column_stack([*map(self._encode_column, self.features, columns)])

    def translate(self, values: Floats, source: "Schema") -> Floats:
        """Rows encoded for `source`, encoded for this schema."""
        result = values[:, self.locate(source.features)]
        for j, position in enumerate(self.locate(source.features)):
            ours, theirs = (
                self.levels.get(self.features[j]),
                source.levels.get(source.features[position]),
            )
            if (ours is None) != (theirs is None):
                raise DataError(
                    f"{self.features[j]!r} is categorical in only one of the two models"
                )
            if ours is not None and theirs is not None:
                codes = {level: code for code, level in enumerate(ours)}
                mapping = np.array([*(codes.get(level, len(ours)) for level in theirs), len(ours)])
                seen = ~np.isnan(result[:, j])
                result[seen, j] = mapping[known_codes(result[seen, j], len(theirs))]
        return result

    def _encode_column(self, feature: str, column: Any) -> Floats:
        if feature not in self.levels:
            cells = _cells(column)
            return as_matrix(cells[:, None], [feature])[:, 0].astype(np.float64)
        codes = {level: code for code, level in enumerate(self.levels[feature])}
        cells = _cells(column).tolist()
        return np.array([np.nan if _absent(c) else codes.get(str(c), len(codes)) for c in cells])


def as_matrix(rows: Any, features: Sequence[str] | None = None) -> Array:
    """Rows as a 2-D array of any real type, copied only if they are not one already.

    A flat list is one column, or one row where there are several `features`.
    """
    try:
        matrix = np.ma.filled(rows.astype(float), np.nan) if np.ma.isMA(rows) else np.asarray(rows)
    except ValueError:
        _refuse_ragged(rows, features)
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
            numbers[row, j] = np.nan if _absent(cell) else float(cell)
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


def _is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns")


def _folded(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def _absent(cell: Any) -> bool:
    """None, NaN, or pandas' NA, which is not even unequal to itself."""
    return cell is None or str(cell == cell) != "True"


def _cells(column: Any) -> Array:
    cells = np.asarray(column)
    if cells.ndim != 1:
        raise DataError("two columns share a name; rename one")
    return cells


def _texts(column: Any, name: str) -> list[str | None] | None:
    """A DataFrame column's cells if it is categorical."""
    cells = _cells(column)
    declared = str(column.dtype).lower().startswith(("categor", "enum"))
    if not declared and (
        cells.dtype.kind not in "OU" or not any(isinstance(c, str) for c in cells)
    ):
        return None
    texts = [None if _absent(cell) else str(cell) for cell in cells.tolist()]
    distinct = {text for text in texts if text is not None}
    if not declared and len(distinct) > max(50, len(texts) // 5):
        raise DataError(
            f"column {name!r} is text with {len(distinct)} different values: drop it, convert it "
            "to numbers, or give it a categorical dtype",
            column=name,
        )
    return texts
