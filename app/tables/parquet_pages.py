"""What the pages of a Parquet file unpack to, read from their own headers.

PyArrow obeys those headers but shows only the footer's totals, which may lie, and it aborts the
process when asked for the totals of a damaged column. Headers are in Thrift's compact protocol;
the numbers of their fields are those of parquet.thrift.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from app.costs import spend

_INT32, _INT64, _LIST, _STRUCT = 5, 6, 9, 12
_FIXED_BYTES = {1: 0, 2: 0, 3: 1, 7: 8}  # of true, false, a byte and a double
_DELTA_BYTE_ARRAY = 7
_PAID_FIELDS = 8  # of a struct, at a time
_SHIFTS = tuple(range(0, 70, 7))


@dataclass
class Pages:
    """Of one column."""

    nbytes: int = 0
    has_dictionary: bool = False
    prefixed_bytes: int = 0  # the largest page in which a cell may repeat all of the one before


def measure(data: bytes, columns: Sequence[int]) -> list[Pages]:
    """Raises `ValueError` for a damaged file."""
    found = [Pages() for _ in columns]
    try:
        footer = _Thrift(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little")).value(_STRUCT)
        for group in footer[4, _LIST]:
            for pages, at in zip(found, columns, strict=True):
                for header in _headers(data, group[1, _LIST][at][3, _STRUCT]):
                    _add(pages, header)
    except (LookupError, TypeError, RecursionError):
        raise ValueError("a header is damaged") from None
    return found


def _headers(data: bytes, chunk: Any) -> Iterator[Any]:
    start = chunk[9, _INT64]
    if 0 < (dictionary := chunk.get((11, _INT64), 0)) < start:
        start = dictionary
    reader, end = _Thrift(data, start), start + chunk[7, _INT64]
    while reader.at < end:
        yield (header := reader.value(_STRUCT))
        reader.at += max(header[3, _INT32], 0)


def _add(pages: Pages, header: Any) -> None:
    size = max(header[2, _INT32], 0)
    pages.nbytes += size
    if dictionary := header.get((7, _STRUCT)):
        pages.has_dictionary = True
        pages.nbytes += 16 * max(dictionary[1, _INT32], 0)
    for version, encoding in ((5, 2), (8, 4)):
        if header.get((version, _STRUCT), {}).get((encoding, _INT32)) == _DELTA_BYTE_ARRAY:
            pages.prefixed_bytes = max(pages.prefixed_bytes, size, 1)


class _Thrift:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, max(at, 0)

    def value(self, kind: int) -> Any:
        """A number, a list, or a struct's fields by number and kind. Other values are skipped."""
        if 4 <= kind <= 6:
            number = self._varint() & (2**64 - 1 if kind == _INT64 else 2**32 - 1)  # as Thrift does
            return number >> 1 ^ -(number & 1)
        if kind == _STRUCT:
            fields, number, n_fields, data = {}, 0, -1, self.data
            while code := data[self.at]:
                self.at += 1
                number = number + (code >> 4) if code > 15 else self.value(4)
                if not (n_fields := n_fields + 1) % _PAID_FIELDS:
                    spend(200 * _PAID_FIELDS, 1e-6 * _PAID_FIELDS)
                fields[number, code & 15] = self.value(code & 15)
            self.at += 1
            return fields
        if kind == _LIST:
            code, self.at = self.data[self.at], self.at + 1
            count = self._varint() if code >> 4 == 15 else code >> 4
            if count > len(self.data) - self.at:
                raise ValueError("a header is damaged")
            spend(100 * count, 4e-7 * count)
            return [self.value(max(code & 15, 3)) for _ in range(count)]  # a boolean is a byte here
        size = self._varint() if kind == 8 else _FIXED_BYTES[kind]
        self.at += size
        return None

    def _varint(self) -> int:
        number = 0
        for shift in _SHIFTS:
            number |= ((code := self.data[self.at]) & 127) << shift
            self.at += 1
            if code < 128:
                return number
        raise ValueError("a header is damaged")
