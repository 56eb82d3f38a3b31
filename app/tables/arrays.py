"""NumPy arrays as tables."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from app.costs import spend
from app.tables.table import Table
from gmm.arrays import Array, Floats
from gmm.data.schema import Schema
from gmm.data.table import Column
from gmm.data.texts import Texts
from gmm.errors import DataError


class ArrayTable(Table):
    """A matrix, or a structured array whose fields name the columns."""

    def __init__(self, array: Array, one_row: bool, decimal: str | None) -> None:
        """A flat array is `one_row`, or else one column."""
        self.names, self.decimal = array.dtype.names, decimal
        self.bare = self.names is None
        if self.bare and array.ndim == 1:
            array = array[None] if one_row else array[:, None]
        if array.ndim != (2 if self.bare else 1):
            raise DataError(f"expected rows × columns, not an array of shape {array.shape}")
        self.array: Any = array.view(np.uint8) if array.dtype == bool else array
        self.n_rows, self.width = len(array), len(self.names) if self.names else array.shape[-1]

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [
            _column(
                name, self.array[self.names[at]] if self.names else self.array[:, at], self.decimal
            )
            for at, name in wanted.items()
        ]

    def plain_numbers(self, positions: Sequence[int]) -> Floats | None:
        numeric = self.array.dtype.kind in "fiu"
        return self.array.take(positions, axis=1).astype(float, copy=False) if numeric else None


class ColumnTable(Table):
    """An array for each column."""

    def __init__(self, arrays: Mapping[str, Array], schema: Schema) -> None:
        self.names, self.width, self.arrays = tuple(arrays), len(arrays), list(arrays.values())
        used = {self.names[at]: self.arrays[at] for at in schema.locate(self.names)}
        first, self.n_rows = next((name, array.size) for name, array in used.items())
        for name, array in used.items():
            if array.shape[1:] not in ((), (1,)):
                why = "is one of several inputs, so it must be one column"
                raise DataError(f"{name!r} {why}", column=name)
            if array.size != self.n_rows:
                counts = f"{array.size} rows, but {first!r} has {self.n_rows}"
                raise DataError(f"column {name!r} has {counts}", column=name)

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return [_column(name, self.arrays[at].ravel()) for at, name in wanted.items()]


def _column(name: str, cells: Array, decimal: str | None = None) -> Column:
    if cells.dtype.kind == "U":
        spend(3 * cells.nbytes + 100 * len(cells), 1e-9 * cells.nbytes + 1e-7 * len(cells))
        return Column(name, Texts.of_array(cells), decimal)
    return Column(name, cells.tolist() if cells.dtype == object else cells)
