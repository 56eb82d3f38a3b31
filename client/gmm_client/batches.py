"""Rows cut into requests that stay under the service's limits."""

import gzip
import io
import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from gmm_client import bodies
from gmm_client.bodies import Body
from gmm_client.errors import ClientError
from gmm_client.results import Scores

# Under the service's default limits, also with explanations and a thousand components.
BATCH_ROWS, _BATCH_CELLS = 40_000, 800_000
_FEW_ROWS, _FEW_BYTES = 200, 2**14  # up to here, np.load takes longer than parsing JSON
_WHOLE_FILE_BYTES = 2**26  # a larger file is likely to be past the service's limits
_HEAD_LINES = 50  # enough for a CSV's title, its header and some rows that show its dialect
_ANY_BYTES = "surrogateescape"  # bad text goes through unchanged, for the service to refuse
_LINE = re.compile(r"(?<=^line )\d+")  # with which a row's `error` begins


class Batch(NamedTuple):
    body: Body
    is_short: bool = False  # whether its scores are quicker to read as JSON than as npz
    repeated_lines: int = 0  # it opens with this many lines, which were the whole first batch
    omitted_lines: int = 0  # the lines of the file that lie between those and its own

    def own(self, scores: Scores, repeated_rows: int) -> Scores:
        """The scores of its own rows, with lines numbered as in the file."""
        if not (self.repeated_lines or self.omitted_lines):
            return scores
        columns = {name: values[repeated_rows:] for name, values in scores.columns().items()}
        if "error" in columns:
            columns["error"] = [x and _LINE.sub(self._renumbered, x) for x in columns["error"]]
        own = (entry for entry in scores.skipped if entry["line"] > self.repeated_lines)
        skipped = [entry | {"line": entry["line"] + self.omitted_lines} for entry in own]
        return replace(scores, **columns, skipped=skipped)

    def _renumbered(self, line: re.Match[str]) -> str:
        return str(int(line[0]) + self.omitted_lines)


def whole_file(rows: Any, options: Mapping[str, Any]) -> Batch | None:
    """Worth a try, since some lines, such as one of totals, are only understood in the whole."""
    if not isinstance(rows, Path) or (size := rows.stat().st_size) > _WHOLE_FILE_BYTES:
        return None
    return Batch(bodies.encode(rows, options), size <= _FEW_BYTES)


def cut(rows: Any, options: Mapping[str, Any], most_rows: int) -> Iterator[Batch]:
    """`rows` are normalized. A file that cannot be cut goes whole."""
    if isinstance(rows, Path):
        yield from _cut_file(rows, options, most_rows)
        return
    first = rows[0] if len(rows) else None
    width = getattr(first, "width", None) or (len(first) if isinstance(first, Sized) else 0)
    flat = not width or isinstance(first, str)  # may be one point, which must stay whole
    size = BATCH_ROWS if flat else _batch_size(width, most_rows)
    for start in range(0, max(len(rows), 1), size):
        part = rows[start : start + size]
        yield Batch(bodies.encode(part, options), len(part) <= _FEW_ROWS)


def _batch_size(width: int, most_rows: int) -> int:
    return max(1, min(most_rows, _BATCH_CELLS // max(width, 1)))


def _cut_file(path: Path, options: Mapping[str, Any], most_rows: int) -> Iterator[Batch]:
    body, packed = bodies.encode(path, options), path.suffix.lower() == ".gz"
    if body.media_type in (bodies.CSV, bodies.JSON_LINES):
        try:
            yield from _cut_lines(gzip.open if packed else open, body, most_rows)
        except (LookupError, UnicodeError) as error:
            raise ClientError(f"encoding: {error}", 422) from None
    elif body.media_type == bodies.NPY and not packed:
        yield from cut(np.load(path, mmap_mode="r"), options, most_rows)
    elif body.media_type == bodies.PARQUET and not packed and find_spec("pyarrow"):
        yield from _cut_parquet(body, most_rows)
    else:
        yield Batch(body)


def _cut_parquet(body: Body, most_rows: int) -> Iterator[Batch]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(body.content) as file:
        for part in file.iter_batches(_batch_size(file.metadata.num_columns, most_rows)):
            pq.write_table(pa.table(part), piece := io.BytesIO(), compression="lz4")
            yield Batch(body._replace(content=piece.getvalue()))


def _cut_lines(opener: Any, body: Body, most_rows: int) -> Iterator[Batch]:
    """A CSV's head goes first, and again before each batch: only the service finds its header."""
    encoding, is_csv = body.options.get("encoding", "utf-8"), body.media_type == bodies.CSV

    def with_text(lines: list[str]) -> Body:
        return body._replace(content="".join(lines).encode(encoding, _ANY_BYTES))

    with opener(body.content, "rt", encoding=encoding, errors=_ANY_BYTES, newline="") as file:
        first = _read_lines(file, _HEAD_LINES, is_csv)
        yield Batch(with_text(first))
        head, omitted = (first, 0) if is_csv else ([], len(first))
        width = max((sum(map(line.count, ",;|\t ")) + 1 for line in first), default=1)
        while lines := _read_lines(file, _batch_size(width, most_rows), is_csv):
            if head or any(map(str.strip, lines)):
                yield Batch(with_text(head + lines), False, len(head), omitted)
            omitted += len(lines)


def _read_lines(file: TextIO, count: int, is_csv: bool) -> list[str]:
    """More, if they would end within a quoted cell, or with empty rows, which would be skipped."""
    lines = list(islice(file, count))
    quotes = "".join(lines).count('"')
    while lines and is_csv and (quotes % 2 or not any(map(str.isalnum, lines[-1]))):
        if not (line := file.readline()):
            break
        lines.append(line)
        quotes += line.count('"')
    return lines
