"""Rows of any kind as a request body. What their cells mean is for the service to say."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmm_client.codec import to_json
from gmm_client.errors import ClientError

Rows = Any  # an array, lists, records, columns by name, a DataFrame, or a file's path

JSON = "application/json"
CSV = "text/csv"
JSON_LINES = "application/x-ndjson"
PARQUET = "application/vnd.apache.parquet"
NPY = "application/x-npy"
NPZ = "application/x-npz"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_FILE_TYPES = {
    ".json": JSON,
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".npy": NPY,
    ".xlsx": XLSX,
    ".xlsm": XLSX,
}
_LONGEST_QUERY = 8000  # bytes; what common proxies accept
_FEW_CELLS = 64  # are written as JSON in less time than npy's header
_FEW_FRAME_CELLS = 2000  # likewise in less time than pandas takes to hand out the columns
_JSON_CELLS = {"float", "int", "str", "NoneType", "Timestamp"}  # mean the same in either format
_WIDEST_TEXT = 64  # characters; npy pads every cell of a column to its longest


class Body(NamedTuple):
    content: bytes | Path
    media_type: str = JSON
    options: Mapping[str, Any] = {}  # for the query


def media_type_of(filename: str) -> str:
    """A file's type by its extension, gzipped or not. CSV has many, so it is the default."""
    return _FILE_TYPES.get(Path(filename.lower().removesuffix(".gz")).suffix, CSV)


def encode(rows: Rows, options: Mapping[str, Any]) -> Body:
    """`rows` in the quickest format that holds them. Without rows, the options are the body."""
    options = {name: value for name, value in options.items() if value is not None}
    if rows is None:
        return Body(to_json(options))
    rows, file = normalized(rows), io.BytesIO()
    if isinstance(rows, Path):
        return Body(rows, media_type_of(rows.name), options)
    if options and ("sample_weight" in options or len(to_json(options)) > _LONGEST_QUERY):
        return Body(to_json({"points": _listed(rows), **options}))
    if hasattr(rows, "write_parquet"):
        rows.write_parquet(file, compression="lz4", statistics=False)
        return Body(file.getvalue(), PARQUET, options)
    is_tiny = isinstance(rows, np.ndarray) and rows.dtype.kind == "f" and rows.size <= _FEW_CELLS
    if isinstance(rows, np.ndarray) and not (rows.dtype.hasobject or is_tiny):
        # Only format 3 holds any field name.
        np.lib.format.write_array(file, rows, (3, 0) if rows.dtype.names else None)
        return Body(file.getvalue(), NPY, options)
    return Body(to_json({"points": _listed(rows)}), JSON, options)


def normalized(rows: Rows) -> Any:
    """A path, a Polars frame, an array, or else a list for the service to judge."""
    if isinstance(rows, str | os.PathLike):
        return Path(rows)
    if isinstance(rows, list) or hasattr(rows, "write_parquet"):
        return rows
    if isinstance(rows, Mapping):
        return _from_mapping(rows)
    # The type is asked, since pandas also answers to the name of any column.
    if hasattr(type(rows), "collect"):
        return rows.collect()
    if hasattr(type(rows), "columns"):
        named = list(rows.columns) != list(range(rows.shape[1]))
        return _from_pandas(rows) if named else normalized(rows.to_numpy())
    if hasattr(rows, "iloc") and rows.index.inferred_type == "string":
        remedy = "pass .to_dict() for one row, or .to_frame() for one column"
        raise ClientError(f"a Series with names in its index is ambiguous: {remedy}", 422)
    if np.ma.isMA(rows):
        return np.ma.filled(rows.astype(float), np.nan)
    if not hasattr(rows, "__array__"):
        return list(rows)
    array = np.asarray(rows)
    return array if array.dtype.kind in "fiub" or array.dtype.names else array.tolist()


def _listed(rows: Any) -> Any:
    """Rows that have names as records, for JSON."""
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        return _from_mapping({name: rows[name] for name in rows.dtype.names})
    return rows.to_dicts() if hasattr(rows, "to_dicts") else rows


def _from_mapping(cells: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The records of a dict of columns. A dict of single cells is one record."""
    if not all(np.ndim(column) for column in cells.values()):
        return [dict(cells)]
    if len({len(column) for column in cells.values()}) > 1:
        raise ClientError("the columns differ in length", 422)
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _from_pandas(frame: Any) -> list[dict[str, Any]] | NDArray[Any]:
    """Records, or else a structured array, as pandas cannot write Parquet without PyArrow."""
    names = list(map(str, frame.columns.tolist()))
    if len(set(names)) < len(names):
        raise ClientError("two columns have the same name; rename one", 422)
    if 0 < frame.size <= _FEW_FRAME_CELLS:
        cells = frame.to_numpy(object)
        if _JSON_CELLS.issuperset(kind.__name__ for kind in set(map(type, cells.flat))):
            return [dict(zip(names, row, strict=True)) for row in cells.tolist()]
    columns = {str(name): _cells(column) for name, column in frame.items()}
    table = np.empty(len(frame), [(name, cells.dtype) for name, cells in columns.items()])
    for name, column in zip(table.dtype.names or (), columns.values(), strict=True):
        table[name] = column
    return table


def _cells(column: Any) -> Any:
    """A pandas column as NumPy holds it, or as text in which a missing cell is empty."""
    kind = column.dtype.kind
    if kind in "fiubmM" and isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if kind == "f":
        return column.to_numpy(np.float64, na_value=np.nan)
    if kind == "M":  # npy's own times have no zone
        zone: Any = "naive" if column.dt.tz is None else "UTC"
        text = np.datetime_as_string(column.to_numpy("datetime64[us]"), timezone=zone)
        return np.where(column.isna(), "", text)
    cells = list(map(str, column.astype(object).to_numpy(na_value="")))
    return np.array(cells, str if max(map(len, cells), default=0) <= _WIDEST_TEXT else object)
