"""Rows of any kind as request bodies: whole for training, in batches for scoring."""

import gzip
import io
import os
from collections.abc import Iterator, Mapping, Sized
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from app.client.transport import Body, ClientError, to_json
from app.tables import media

Rows = Any  # an array, lists, records, columns by name, a DataFrame, or a file's path

# Under the service's default limits, also with explanations and a thousand components.
BATCH_ROWS, BATCH_CELLS = 40_000, 800_000
_SMALL_FILE = 2**20
_LONGEST_QUERY = 8000


def whole(rows: Rows, options: Mapping[str, Any]) -> Body:
    if isinstance(rows, str | os.PathLike):
        return Body(Path(rows), media.media_type_of(Path(rows).name), options)
    rows, file = _normalized(rows), io.BytesIO()
    if options.get("sample_weight") is not None or len(to_json(options)) > _LONGEST_QUERY:
        points = rows.to_dicts() if hasattr(rows, "to_dicts") else rows
        given = {name: value for name, value in options.items() if value is not None}
        return Body(to_json({"points": points, **given}))
    if isinstance(rows, list):
        return Body(to_json({"points": rows}), options=options)
    if isinstance(rows, np.ndarray):
        np.save(file, rows)
        return Body(file.getvalue(), media.NPY, options)
    rows.write_parquet(file, compression="lz4", statistics=False)
    return Body(file.getvalue(), media.PARQUET, options)


def batches(rows: Rows, options: Mapping[str, Any], most_rows: int) -> Iterator[Body]:
    if isinstance(rows, str | os.PathLike):
        yield from _file_batches(whole(rows, options), Path(rows), most_rows)
        return
    rows = _normalized(rows)
    first = rows[0] if len(rows) else None
    width = getattr(first, "width", None) or (len(first) if isinstance(first, Sized) else 0)
    flat = not width or isinstance(first, str)  # may be one point, which must stay whole
    size = BATCH_ROWS if flat else _batch_size(width, most_rows)
    for start in range(0, max(len(rows), 1), size):
        yield whole(rows[start : start + size], options)


def _batch_size(width: int, most_rows: int) -> int:
    return max(1, min(most_rows, BATCH_CELLS // max(width, 1)))


def _normalized(rows: Rows) -> Any:
    """A Polars frame, an array of numbers, or else a list for the service to judge."""
    if hasattr(rows, "write_parquet"):
        return rows
    if hasattr(rows, "collect"):
        return rows.collect()
    if isinstance(rows, Mapping):
        return _from_mapping(rows)
    if hasattr(rows, "columns"):
        named = list(rows.columns) != list(range(rows.shape[1]))
        return _from_pandas(rows) if named else _normalized(rows.to_numpy())
    if hasattr(rows, "iloc") and rows.index.inferred_type == "string":
        remedy = "pass .to_dict() for one row, or .to_frame() for one column"
        raise ClientError(f"a Series with names in its index is ambiguous: {remedy}", 422)
    if np.ma.isMA(rows):
        return np.ma.filled(rows.astype(float), np.nan)
    if not hasattr(rows, "__array__"):
        return list(rows)
    array = np.asarray(rows)
    if array.dtype.names and array.dtype.hasobject:  # npy would need a pickle
        return [dict(zip(array.dtype.names, row, strict=True)) for row in array.tolist()]
    return array if array.dtype.kind in "fiub" or array.dtype.names else array.tolist()


def _from_mapping(cells: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The records of a dict of columns. A dict of single cells is one record."""
    if not all(np.ndim(column) for column in cells.values()):
        return [dict(cells)]
    if len({len(column) for column in cells.values()}) > 1:
        raise ClientError("the columns differ in length", 422)
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _from_pandas(frame: Any) -> Any:
    """`polars.from_pandas` would need PyArrow for text."""
    import polars as pl

    def series(name: Any, column: Any) -> pl.Series:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubm":
            return pl.Series(str(name), column.to_numpy())
        cells = zip(column.tolist(), column.isna(), strict=True)
        return pl.Series(str(name), [None if gap else str(x) for x, gap in cells], pl.String)

    return pl.DataFrame([series(name, column) for name, column in frame.items()])


def _file_batches(body: Body, path: Path, most_rows: int) -> Iterator[Body]:
    packed = path.suffix.lower() == ".gz"
    small = path.stat().st_size <= (_SMALL_FILE // 100 if packed else _SMALL_FILE)
    if body.media_type == media.PARQUET and not packed:
        import polars as pl

        frame = pl.scan_parquet(path, glob=False)
        size = _batch_size(len(frame.collect_schema()), most_rows)
        for part in frame.collect_batches(chunk_size=size):
            yield whole(part, body.options)
    elif small and most_rows >= BATCH_ROWS:
        yield body
    elif body.media_type == media.NPY and not packed:
        yield from batches(np.load(path, mmap_mode="r"), body.options, most_rows)
    elif body.media_type in (media.CSV, media.JSON_LINES):
        with gzip.open(path) if packed else path.open("rb") as file:
            yield from _line_batches(file, body, most_rows)
    else:
        yield body


def _line_batches(file: Any, body: Body, most_rows: int) -> Iterator[Body]:
    """Every batch of a CSV gets the file's first lines, and is read in the whole file's dialect."""
    from app.tables.dialect import SAMPLE_BYTES, sniff
    from app.tables.options import TableOptions

    sample, options, is_csv = file.read(SAMPLE_BYTES), body.options, body.media_type == media.CSV
    skip_lines, width = 0, sample.lstrip().partition(b"\n")[0].count(b",") + 1
    if is_csv:
        given = {name: options.get(name) for name in ("delimiter", "decimal", "header")}
        dialect = sniff(sample, TableOptions.parse(given))
        found = {"delimiter": dialect.delimiter, "decimal": dialect.decimal}
        options = {**options, **found, "header": dialect.names is not None}
        skip_lines, width = dialect.skip_lines, dialect.width
    file.seek(0)
    # Latin-1 keeps every byte as it is; text mode finds lines at any kind of line end.
    with io.TextIOWrapper(file, "latin-1", newline="") as lines:
        head, sent = "".join(islice(lines, skip_lines)), False
        while batch := list(islice(lines, _batch_size(width, most_rows))):
            quotes = "".join(batch).count('"') if is_csv else 0
            while quotes % 2 and (line := lines.readline()):  # a cell goes on in the next line
                batch.append(line)
                quotes += line.count('"')
            if (text := "".join(batch)).strip(",;| \t\r\n"):
                yield Body((head + text).encode("latin-1"), body.media_type, options)
                sent = True
    if not sent:
        yield body
