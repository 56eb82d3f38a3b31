"""NumPy arrays as tables."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np

from app.costs import spend
from app.tables.table import Table
from gmm.arrays import Array, Floats
from gmm.data.schema import Schema
from gmm.data.table import Column, stack
from gmm.data.texts import Texts
from gmm.errors import DataError


class MatrixTable(Table):
    bare = True

    def __init__(self, array: Array, one_row: bool, decimal: str | None) -> None:
        """A flat array is `one_row`, or else one column."""
        if array.ndim == 1:
            array = array[None] if one_row else array[:, None]
        if array.ndim != 2:
            raise DataError(f"expected rows × columns, not an array of shape {array.shape}")
        self._array, self._decimal = array.view(np.uint8) if array.dtype == bool else array, decimal
        self.n_rows, self.width = array.shape

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [_column(name, self._array[:, at], self._decimal) for at, name in wanted.items()]

    def plain_numbers(self, positions: Sequence[int]) -> Floats | None:
        numeric = self._array.dtype.kind in "fiu"
        return self._array.take(positions, axis=1).astype(float, copy=False) if numeric else None


class ColumnTable(Table):
    """An array for each column, by name."""

    def __init__(self, arrays: Mapping[str, Array], n_rows: int, decimal: str | None) -> None:
        self.names, self.width, self.n_rows = tuple(arrays), len(arrays), n_rows
        self._arrays, self._decimal = list(arrays.values()), decimal

    @classmethod
    def of_fields(cls, array: Array, decimal: str | None) -> Self:
        """Of a structured array."""
        if array.ndim != 1:
            raise DataError(f"expected rows × columns, not an array of shape {array.shape}")
        return cls({name: array[name] for name in array.dtype.names or ()}, len(array), decimal)

    @classmethod
    def of_tensors(cls, tensors: Mapping[str, Array], schema: Schema) -> Self:
        """Those that the schema uses must be single columns of one length."""
        names = list(tensors)
        used = {names[at]: tensors[names[at]] for at in schema.locate(names)}
        first, n_rows = next((name, array.size) for name, array in used.items())
        for name, array in used.items():
            if array.shape[1:] not in ((), (1,)):
                why = "is one of several inputs, so it must be one column"
                raise DataError(f"{name!r} {why}", column=name)
            if array.size != n_rows:
                counts = f"{array.size} rows, but {first!r} has {n_rows}"
                raise DataError(f"column {name!r} has {counts}", column=name)
        return cls({name: array.ravel() for name, array in used.items()}, n_rows, None)

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [_column(name, self._arrays[at], self._decimal) for at, name in wanted.items()]

    def plain_numbers(self, positions: Sequence[int]) -> Floats:
        unread = np.full(self.n_rows, np.inf)
        arrays = (self._arrays[at] for at in positions)
        return stack([x if x.dtype.kind in "fiu" else unread for x in arrays])


def _column(name: str, cells: Array, decimal: str | None) -> Column:
    if cells.dtype.kind == "U":
        spend(3 * cells.nbytes + 100 * len(cells), 1e-9 * cells.nbytes + 1e-7 * len(cells))
        return Column(name, Texts.of_array(cells), decimal)
    return Column(name, cells.tolist() if cells.dtype == object else cells)
