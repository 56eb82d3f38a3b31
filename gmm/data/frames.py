"""The columns of a pandas or Polars DataFrame, read without importing either."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmm.data.cells import is_null, to_label
from gmm.data.names import check_distinct
from gmm.data.table import FEW_ROWS, Column
from gmm.data.texts import Texts
from gmm.errors import DataError


def by_name(rows: Any, features: tuple[str, ...] = ()) -> dict[str, Any] | None:
    """The series of a DataFrame or a dict; None if `rows` has no names.

    A pandas Series whose index names the `features` is one row.
    """
    if hasattr(rows, "columns"):
        check_distinct([str(name) for name in rows.columns])
        return {str(name): rows[name] for name in rows.columns}
    named_row = hasattr(rows, "keys") and len(features) > 1 and np.ndim(rows) == 1
    if isinstance(rows, Mapping) or (named_row and all(isinstance(k, str) for k in rows.index)):
        found = {str(name): _listed(cells) for name, cells in rows.items()}
        if len(set(map(len, found.values()))) > 1:
            raise DataError("the columns differ in length")
        return found
    return None


def to_column(name: str, series: Any) -> Column:
    dtype = getattr(series, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub" and series.ndim == 1:
        return Column(name, np.asarray(getattr(series, "values", series)))
    type_name = "" if isinstance(dtype, np.dtype) else str(dtype).lower()
    categorical = type_name.startswith(("categor", "enum", "dictionary"))
    if type_name.startswith("period"):
        series = series.dt.to_timestamp()
    elif categorical or type_name.partition("[")[0] in ("str", "string", "large_string"):
        texts = _from_objects(series.to_list()) if len(series) <= FEW_ROWS else _texts(series)
        return Column(name, texts, categorical=categorical)
    elif hasattr(series, "iloc") and getattr(dtype, "kind", "") == "M" and series.dt.tz:
        return Column(name, np.asarray(series.dt.tz_convert(None), "M8[us]"), utc=True)
    cells: Any = series if isinstance(series, list) else np.asarray(series)
    if "int" in type_name and cells.dtype.kind == "f" and (abs(cells) >= 2**53).any():
        cells = series.to_list()  # a missing cell made floats of them, which lost digits
    if isinstance(cells, list) or cells.dtype == object or cells.ndim > 1:
        return Column(name, _from_objects(cells if isinstance(cells, list) else cells.tolist()))
    return Column(name, cells, utc=bool(getattr(dtype, "time_zone", None)))


def _listed(cells: Any) -> Any:
    if isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) == 0:
        return [cells]
    return cells if hasattr(cells, "dtype") else list(cells)


def _texts(series: Any) -> Texts:
    if hasattr(series, "factorize"):
        places, values = series.factorize()  # a missing cell's place is -1
        labels = [x if type(x) is str else to_label(x) for x in values.tolist()]
        return Texts.of([*labels, ""])[places]
    text = series.cast(str).fill_null("")
    return Texts.joined(text.str.join("").item().encode(), text.str.len_bytes().to_numpy())


def _from_objects(cells: list[Any]) -> Any:
    """Python's booleans count as NumPy's do, which are numbers where a model wants numbers."""
    types = set(map(type, cells))
    if types == {str}:
        return Texts.of(cells) if len(cells) > FEW_ROWS else cells
    if types and types <= {bool, np.bool_}:
        return np.array(cells)
    if types <= {int, float}:
        return cells
    return [None if is_null(x) else np.bool_(x) if type(x) is bool else x for x in cells]
