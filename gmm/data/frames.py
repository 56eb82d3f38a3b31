"""Read the columns of a pandas or Polars DataFrame, without importing either."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmm.arrays import Array
from gmm.errors import DataError


def columns(rows: Any, features: tuple[str, ...] = ()) -> dict[str, Any] | None:
    """The named columns of a DataFrame or a dict; None if `rows` has no names.

    A pandas Series whose index names the `features` is one row.
    """
    if hasattr(rows, "columns"):
        if len(set(map(str, rows.columns))) < len(rows.columns):
            raise DataError("two columns share a name; rename one")
        return {str(name): rows[name] for name in rows.columns}
    named_row = hasattr(rows, "keys") and len(features) > 1 and np.ndim(rows) == 1
    if isinstance(rows, Mapping) or (named_row and all(isinstance(k, str) for k in rows.index)):
        found = {str(name): np.atleast_1d(np.array(cells, object)) for name, cells in rows.items()}
        if len({cells.shape for cells in found.values()}) > 1:
            raise DataError("the columns differ in length")
        return found
    return None


def absent(cell: Any) -> bool:
    """None, NaN, or pandas' NA, which is not even equal to itself."""
    return cell is None or str(cell == cell) != "True"


def texts(column: Any) -> list[str | None]:
    """Each cell's level name. 2.0 is "2", since one gap turns whole numbers into floats."""
    cells: Array = np.asarray(column)
    return [
        None
        if absent(cell)
        else str(int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell)
        for cell in cells.tolist()
    ]


def levels(column: Any, name: str) -> tuple[str, ...] | None:
    """A categorical column's levels: it has such a dtype, or is text that is not numbers."""
    declared = str(column.dtype).lower().startswith(("categor", "enum"))
    cells = np.asarray(column)
    if not declared and (
        cells.dtype.kind not in "OU" or not any(isinstance(c, str) for c in cells)
    ):
        return None
    found = sorted({text for text in texts(cells) if text is not None})
    if not declared and 2 * sum(map(_is_number, found)) > len(found):
        return None  # measurements; converting them names any stray cell
    if not declared and len(found) > max(50, len(cells) // 5):
        raise DataError(
            f"column {name!r} is text with {len(found)} different values: drop it, or give it a "
            "categorical dtype",
            column=name,
        )
    return tuple(found)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
