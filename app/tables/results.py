"""Results, one entry a row, in the format that the caller accepts."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.tables import media
from app.tables.arrays import write_npz
from app.tables.columns import Column
from gmm.data.schema import Schema

# What a spreadsheet would run. A plain number such as -5 is safe, and stays as it is.
_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def write(media_type: str, meta: Mapping[str, Any], columns: Mapping[str, Any]) -> bytes:
    """Encode `columns`: arrays or lists, under our own names. CSV and Parquet drop `meta`."""
    if media_type == media.JSON:
        return orjson.dumps({**meta, **columns}, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
    if media_type == media.NPZ:
        return write_npz({name: _to_array(value) for name, value in {**meta, **columns}.items()})
    flat = list(_flatten(columns))
    if media_type == media.CSV and all(_is_short_and_numeric(values) for _, values in flat):
        rows = orjson.dumps([*zip(*(values.tolist() for _, values in flat), strict=True)])
        header = ",".join(name for name, _ in flat).encode()
        return b"%s\n%s\n" % (header, rows[2:-2].replace(b"],[", b"\n").replace(b"null", b""))
    return _write_frame(media_type, flat)


def _is_short_and_numeric(values: Any) -> bool:
    """Such columns need no Polars: their CSV is their JSON without the brackets."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "fib" and len(values) <= 1000


def write_points(
    media_type: str,
    meta: Mapping[str, Any],
    schema: Schema,
    columns: Mapping[str, Any],
    sent: Sequence[Column] = (),
) -> bytes:
    """Like `write`, where `points` and `std` have a column a feature and levels go by name.

    An unseen level has no name in the schema: it is taken from the columns that were `sent`.
    """
    meta = {**meta, "features": list(schema.features)}
    if media_type == media.NPZ:  # one array holds one type: categories stay codes, with their key
        levels = {f"levels/{name}": list(known) for name, known in schema.levels.items()}
        return write(media_type, {**meta, **levels}, columns)
    cells = list(columns["points"].T)
    for at, name in enumerate(schema.features):
        if known := schema.levels.get(name):
            codes = np.nan_to_num(cells[at], nan=len(known)).astype(np.intp)
            cells[at] = np.array([*known, None], object)[codes]
            if sent:
                labels, positions = sent[at].labels
                unseen = codes == len(known)
                cells[at][unseen] = np.array(labels, object)[positions[unseen]]
    if media_type == media.JSON:
        points = np.column_stack(cells).tolist() if schema.levels else columns["points"]
        return write(media_type, meta, {**columns, "points": points})
    named: list[tuple[str, Any]] = []
    for key, values in columns.items():
        if key == "points":
            features = (x.tolist() if x.dtype == object else x for x in cells)
            named += zip(schema.features, features, strict=True)
        elif key == "std":
            named += zip((f"{name}_std" for name in schema.features), values.T, strict=True)
        else:
            named += _flatten({key: values})
    return _write_frame(media_type, named)


def _to_array(values: Any) -> NDArray[Any]:
    if type(values) is list:
        values = _one_type(values)
        if values and all(type(value) is int for value in values):
            return np.array(values, np.int64 if max(values) < 2**63 else np.uint64)
        if None in values:
            values = ["" if value is None else str(value) for value in values]
    return np.asarray(values)


def _one_type(values: list[Any]) -> list[Any]:
    """The values if they fit one column type exactly, else as text: nested ones as JSON."""
    known = [value for value in values if value is not None]
    types = set(map(type, known))
    if types in ({float}, {bool}) or (types == {int} and (min(known) >= 0 or max(known) < 2**63)):
        return values
    return [x if x is None or type(x) is str else orjson.dumps(x).decode() for x in values]


def _flatten(columns: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, values in columns.items():
        if isinstance(values, np.ndarray) and values.ndim == 2:
            yield from ((f"{name}_{at}", column) for at, column in enumerate(values.T))
        else:
            yield name, values


def _write_frame(media_type: str, columns: list[tuple[str, Any]]) -> bytes:
    import polars as pl

    def inert(text: pl.Series) -> pl.Series:
        if media_type != media.CSV or text.dtype != pl.String:
            return text
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return ("'" + text).zip_with(risky, text)

    names = inert(pl.Series([name for name, _ in columns]))
    data: dict[str, pl.Series] = {}
    for name, (_, values) in zip(names, columns, strict=True):
        series = pl.Series(_one_type(values) if type(values) is list else values, nan_to_null=True)
        while name in data:  # a feature may be called "component"
            name += "_"
        data[name] = inert(series)
    frame, file = pl.DataFrame(data), io.BytesIO()
    if media_type == media.CSV:
        frame.write_csv(file)
    else:
        frame.write_parquet(file)
    return file.getvalue()
