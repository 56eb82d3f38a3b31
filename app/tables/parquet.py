"""Parquet, for uploads, sources and results. Only the columns that are used are decoded.

PyArrow does it: Polars takes a row group only as a whole, and cannot open a file in which any
column has a zone such as +05:30.
"""

import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.costs import spend
from app.tables import parquet_pages
from app.tables.options import Limits
from app.tables.table import Table
from gmm.data.cells import Opaque
from gmm.data.table import Column
from gmm.data.texts import Texts
from gmm.errors import DataError

BATCH_BYTES = 2**25
_TEXTS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_PERIODS = {"Y-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}  # NumPy's units


class ParquetTable(Table):
    """Some row groups of a file; by default all."""

    def __init__(
        self,
        file: IO[bytes] | bytes,
        decimal: str | None,
        limits: Limits,
        groups: range | None = None,
        footer: Any = None,
    ) -> None:
        self.decimal, self.limits, self._unpacked = decimal, limits, 0
        if isinstance(file, bytes):  # a footer's lists take far more memory than bytes
            size = min(len(file), int.from_bytes(file[-8:-4], "little"))
            spend(100 * size, 1e-3 + 1e-7 * size)
        self._upload = file if isinstance(file, bytes) else None
        self._file = pa.BufferReader(file) if isinstance(file, bytes) else file
        with _refusing_damage():
            opened = pq.ParquetFile(self._file, metadata=footer)
            self.footer, self._fields = opened.metadata, opened.schema_arrow
            self.names, self.width = tuple(self._fields.names), len(self._fields)
            self._groups = range(self.footer.num_row_groups) if groups is None else groups
            self.n_rows = sum(max(self.footer.row_group(at).num_rows, 0) for at in self._groups)
            paths = enumerate(opened.reader.column_paths)
            self._leaves = {path[0]: at for at, path in paths if len(path) == 1}
        limits.check_shape(self.n_rows, self.width)

    def columns(self, wanted: Mapping[int, str], exact: Collection[int] = ()) -> list[Column]:
        return next(self.batches(wanted, exact, max(self.n_rows, 1)))

    def batches(
        self, wanted: Mapping[int, str], exact: Collection[int], size: int
    ) -> Iterator[list[Column]]:
        """As `columns`, for about `size` rows at a time."""
        with _refusing_damage():
            fields = {at: self._fields.field(at) for at in wanted}
            readable = [at for at, field in fields.items() if _is_readable(field)]
            self.limits.check_bytes(8 * size * len(wanted))
            spend(24 * size * len(wanted), (5e-5 + 1e-8 * size) * len(wanted))
            for n, arrays in self._arrays([fields[at] for at in readable], size):
                found = dict(zip(readable, arrays, strict=True))
                yield [
                    self._column(x, fields[at], found.get(at), n, at in exact)
                    for at, x in wanted.items()
                ]

    def _arrays(self, fields: list[Any], size: int) -> Iterator[tuple[int, list[Any]]]:
        """Runs of rows, each with its length. Text is measured before it is expanded."""
        if not fields or not self.n_rows:
            yield self.n_rows, [None] * len(fields)
            return
        leaves, coded, step = [self._leaves[field.name] for field in fields], [], size
        if self._upload is not None:  # a source's files are the operator's own
            measured = parquet_pages.measure(self._upload, leaves)
            self._charge(sum(x.nbytes for x in measured))
            for field, x in zip(fields, measured, strict=True):
                if x.has_dictionary and not x.prefixed_bytes and _is_text(field.type):
                    coded.append(field.name)
            if longest_row := sum(x.prefixed_bytes for x in measured):
                step = min(size, 4 * BATCH_BYTES // longest_row + 1)
                spend(2 * step * longest_row, 3e-5 * len(fields) * self.n_rows / step)
        reader = pq.ParquetFile(
            self._file,
            metadata=self.footer,
            read_dictionary=coded or None,
            pre_buffer=size >= self.n_rows,  # few large reads, as long as they fit
            buffer_size=0 if size >= self.n_rows else max(BATCH_BYTES // len(fields), 2**12),
        ).reader
        parts, n_pending, n_read = [], 0, 0
        for batch in reader.iter_batches(step, self._groups, leaves, use_threads=False):
            parts.append([self._expanded(batch.column(field.name)) for field in fields])
            n_pending, n_read = n_pending + len(batch), n_read + len(batch)
            if n_read <= self.n_rows and (n_pending >= size or n_read == self.n_rows):
                columns = zip(*parts, strict=True)
                yield n_pending, [pa.concat_arrays(x) if len(x) > 1 else x[0] for x in columns]
                parts, n_pending = [], 0
        if n_read != self.n_rows:
            raise pa.ArrowInvalid(f"it holds {n_read} rows, but declares {self.n_rows}")

    def _expanded(self, array: Any) -> Any:
        if pa.types.is_primitive(array.type):
            return array
        array.validate(full=True)
        if not _is_text(array.type):
            return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        if pa.types.is_dictionary(array.type):
            labels = array.dictionary.cast(pa.large_string())
            self._charge(pc.sum(pc.binary_length(labels).take(array.indices)).as_py() or 0)
            return labels.take(array.indices)
        self._charge(array.nbytes)
        return array.cast(pa.large_string())

    def _charge(self, nbytes: int) -> None:
        self._unpacked += nbytes
        self.limits.check_bytes(self._unpacked // 2)  # text counts twice: in pages, and expanded
        spend(2 * nbytes, 1e-5 + 3e-9 * nbytes)

    def _column(self, name: str, field: Any, array: Any, n: int, exact: bool) -> Column:
        if array is None:
            return Column(name, [Opaque(f"value of type {field.type}"[:80])] * n)
        array, decimal = getattr(array, "storage", array), self.decimal
        kind = array.type
        if unit := _period(field):
            ordinals = array.fill_null(np.iinfo(np.int64).min).to_numpy()  # which is NaT
            return Column(name, ordinals.view(f"M8[{unit}]"))
        if pa.types.is_fixed_size_binary(kind):
            spend(300 * n, 3e-6 * n)
            return Column(name, [x and str(uuid.UUID(bytes=x)) for x in array.to_pylist()])
        if pa.types.is_integer(kind) and exact and array.null_count:
            spend(50 * n, 1e-7 * n)
            return Column(name, array.to_pylist())
        if pa.types.is_decimal(kind) or pa.types.is_boolean(kind) or pa.types.is_time(kind):
            self._charge(n * (getattr(kind, "precision", 0) + 20))
            decimal = "."
        elif not _is_text(kind) and not pa.types.is_null(kind):
            cells = array.to_numpy(zero_copy_only=False)
            return Column(name, cells, utc=bool(getattr(kind, "tz", None)))
        text = array.cast(pa.large_string()).fill_null("")
        offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset :][: n + 1]
        data = np.frombuffer(text.buffers()[2] or b"", np.uint8)
        return Column(name, Texts(data, offsets[:-1], offsets[1:], _decode), decimal)


def write(columns: Mapping[str, Any]) -> bytes:
    def to_array(values: Any) -> Any:
        if isinstance(values, list) and any(type(x) is int and x >= 2**63 for x in values):
            return pa.array(values, pa.uint64())
        return pa.array(values, from_pandas=True)  # NaN is null

    table = pa.table({name: to_array(values) for name, values in columns.items()})
    sink = pa.BufferOutputStream()
    packing = {x.name: "lz4" if _is_text(x.type) else "none" for x in table.schema}
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False, compression=packing)
    return bytes(sink.getvalue())


def _decode(cell: bytes) -> str | None:
    return cell.decode() or None


def _is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind.id in _TEXTS


def _extension(field: Any) -> tuple[str, bytes]:
    """The name and the details of a field's extension type, be it registered or not."""
    if hasattr(field.type, "extension_name"):
        serialize = getattr(field.type, "__arrow_ext_serialize__", bytes)
        return field.type.extension_name, serialize()
    notes = field.metadata or {}
    name = notes.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, notes.get(b"ARROW:extension:metadata", b"")


def _period(field: Any) -> str | None:
    name, details = _extension(field)
    if name != "pandas.period" or getattr(field.type, "storage_type", field.type) != pa.int64():
        return None
    return next((x for freq, x in _PERIODS.items() if json.dumps(freq).encode() in details), None)


def _is_readable(field: Any) -> bool:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if name := _extension(field)[0]:
        return (hasattr(kind, "extension_name") and name == "arrow.uuid") or bool(_period(field))
    simple = pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
    return bool(simple or _is_text(kind))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        why = str(error).partition("\n")[0][:200]
        raise DataError(f"the file is not a usable Parquet file: {why}") from None
