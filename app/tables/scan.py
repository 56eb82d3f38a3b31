"""The loops that cut CSV and JSON rows into cells, reading plain numbers on the way.

They release the GIL and make no Python objects. Each fills `numbers` (columns × rows), with NaN for
a missing cell and `UNREAD` for any other that is no plain number, and `spans` (rows × columns × 2),
where each cell starts and ends.

No library parser comes near on a request's worth of rows (`benchmarks/tables.py`), and none tells
the line of each row.
"""

import numpy as np
from numba import types

from gmm.arrays import Array, Floats
from gmm.data.cells import MISSING
from gmm.kernels.jit import entry, floats, inlined, inner
from gmm.kernels.text import BYTES, UNREAD, Pointer, byte, number, pointer, same

LF, CR, COMMA, QUOTE, OPEN_OBJECT = b'\n\r,"{'
_CASE_BIT = 32  # setting it turns [ and ] into { and }
_SPACE, _TAB, _COLON, _BACKSLASH, _POINT, _CLOSE_OBJECT = b" \t:\\.}"
_COUNT_BLOCK = 224  # the most whole vectors whose count fits a byte
_NULL = tuple(b"null")
_MARKERS = np.array([int.from_bytes(b"\1" + x.encode()) for x in sorted(MISSING) if len(x) < 8])
_INT, _SPANS = types.int64, types.Array(types.uint32, 3, "C")

LINE, BLANKS_BEFORE, N_CELLS, CONTENT = range(4)  # what `csv_rows` notes of each row
EMPTY, TEXT, NUMBERS = range(3)  # its CONTENT: no cell is filled, none is a number, or some are
BAD_QUOTE, ENDLESS = -1, -2  # in place of N_CELLS, for a row at which scanning stops
MOST_CELLS = 2**16  # beyond the width, before a row counts as endless


@inlined
def _count_block(data: Pointer, start: int, size: int, wanted: int, unless_before: int) -> int:
    found = np.uint8(0)  # the narrower the count, the wider the vectors
    for at in range(size):
        counts = (unless_before < 0) | (data[start + at + 1] != np.uint8(unless_before))
        found = np.uint8(found + np.uint8(counts & (data[start + at] == np.uint8(wanted))))
    return int(found)


@entry(BYTES, _INT, _INT, _INT, _INT)
def count(text: Array, start: int, end: int, wanted: int, unless_before: int) -> int:
    """How often a byte occurs, but not before the other, which may be -1 for none."""
    data, total = pointer(text), int(start < end and text[end - 1] == wanted)
    while start + _COUNT_BLOCK < end:
        total += _count_block(data, start, _COUNT_BLOCK, wanted, unless_before)
        start += _COUNT_BLOCK
    return total + _count_block(data, start, end - 1 - start, wanted, unless_before)


def count_lines(text: Array, start: int) -> int:
    """Lines end in LF, CR or both. The last one counts even if it is empty."""
    return count(text, start, len(text), LF, -1) + count(text, start, len(text), CR, LF) + 1


@inner
def _past_padding(data: Pointer, at: int, end: int, delimiter: int) -> int:
    while byte(data, at, end) == _SPACE or (byte(data, at, end) == _TAB and delimiter != _TAB):
        at += 1
    return at


@inner
def _ends_line(code: int) -> bool:
    return (code < 0) | (code == LF) | (code == CR)


@inner
def _past_line_end(data: Pointer, at: int, end: int) -> int:
    return at + 1 + (byte(data, at, end) == CR and byte(data, at + 1, end) == LF)


@inner
def _csv_cell(
    data: Pointer, at: int, end: int, delimiter: int, mark: int
) -> tuple[float, int, int]:
    """Of a cell that is no bare number: its value, its end, and the line breaks inside it.

    A quote that is not closed ends past `end`.
    """
    first = at = _past_padding(data, at, end, delimiter)
    breaks = 0
    if byte(data, at, end) == QUOTE:
        first = at = at + 1
        while at < end and (data[at] != QUOTE or byte(data, at + 1, end) == QUOTE):
            code = data[at]
            breaks += code == LF or (code == CR and byte(data, at + 1, end) != LF)
            at += 1 + (code == QUOTE)
        last = at
        at = at + 1 if delimiter == _SPACE else _past_padding(data, at + 1, end, delimiter)
    else:
        while byte(data, at, end) != delimiter and not _ends_line(byte(data, at, end)):
            at += 1
        last = at
    first = _past_padding(data, first, last, -1)
    value, stop = number(data, first, last, mark)
    if _past_padding(data, stop, last, -1) != last:
        value = UNREAD
    return (np.nan if first == last else value), at, breaks


@inner
def _is_marker(data: Pointer, start: int, stop: int) -> bool:
    """Whether a cell is just one of the spellings of a missing value, such as NA."""
    word, found = 1, False
    for at in range(start, min(stop, start + 7)):
        word = word << 8 | data[at]
    for marker in _MARKERS:
        found |= word == marker
    return found and stop - start < 8


@entry(BYTES, _INT, _INT, _INT, _INT, types.boolean, floats(2), _SPANS, types.Array(_INT, 2, "C"))
def csv_rows(
    text: Array,
    at: int,
    line: int,
    delimiter: int,
    mark: int,
    last: bool,
    numbers: Floats,
    spans: Array,
    notes: Array,
) -> tuple[int, int, int, int, bool]:
    """Scan from `at`, which is on `line`, until the data or the room ends, or a row has no end.

    Unless this is the `last` of the file, a row counts only if something follows it. Returns the
    number of rows, the position and the line reached, the blank lines just before there, and
    whether every line was a full row with a number in it.
    """
    data = pointer(text)
    end, (width, room) = len(text), numbers.shape
    bare_mark = -2 if mark == delimiter else mark
    row, blanks, ordinary = 0, 0, True
    while at < end and row < room:
        start = _past_padding(data, at, end, delimiter)
        if _ends_line(byte(data, start, end)):
            if _past_line_end(data, start, end) >= end and not last:
                break
            at, line, blanks = _past_line_end(data, start, end), line + 1, blanks + 1
            continue
        n_cells = cell = breaks = 0
        content = EMPTY
        while True:
            value, stop = number(data, start, end, bare_mark)
            code = byte(data, stop, end)
            if stop == start or (code != delimiter and not _ends_line(code)):
                value, stop, inside = _csv_cell(data, start, end, delimiter, mark)
                code, breaks = byte(data, stop, end), breaks + inside
            if cell < width:
                is_marker = value == UNREAD and _is_marker(data, start, stop)
                numbers[cell, row] = np.nan if is_marker else value
                spans[row, cell, 0], spans[row, cell, 1] = start, stop
            cell += 1
            if cell <= width or not np.isnan(value):  # further empty cells do not count
                n_cells = cell
            if not np.isnan(value):
                content = max(content, TEXT if value == UNREAD else NUMBERS)
            if code == _SPACE == delimiter:
                stop = _past_padding(data, stop, end, delimiter)
                code = byte(data, stop, end) if _ends_line(byte(data, stop, end)) else code
                stop -= code == _SPACE
            if code != delimiter or cell > width + MOST_CELLS:
                break
            start = stop + 1
        if _past_line_end(data, stop, end) >= end and not last:
            break
        notes[LINE, row], notes[BLANKS_BEFORE, row] = line, blanks
        notes[N_CELLS, row], notes[CONTENT, row] = n_cells, content
        if stop > end or not _ends_line(code):
            notes[N_CELLS, row] = ENDLESS if code == delimiter else BAD_QUOTE
            return row + 1, at, line, 0, False
        ordinary &= n_cells == width and content == NUMBERS and not blanks
        for absent in range(width if n_cells == width else 0, width):
            numbers[absent, row], spans[row, absent, 0], spans[row, absent, 1] = np.nan, 0, 0
        row, at, line, blanks = row + 1, _past_line_end(data, stop, end), line + 1 + breaks, 0
    return row, min(at, end), line, blanks, ordinary and not blanks


@inlined
def _past_space(data: Pointer, at: int, end: int, lines: bool) -> int:
    while at < end and data[at] <= _SPACE:
        if data[at] not in (_SPACE, _TAB) and (lines or not _ends_line(data[at])):
            break
        at += 1
    return at


@inner
def _past_value(data: Pointer, at: int, end: int) -> int:
    """The end of a string, a word or a nested value. Whoever reads the cell checks its syntax."""
    depth = 0
    while at < end:
        code = data[at]
        if code == QUOTE:
            at += 1
            while at < end and data[at] != QUOTE:
                at += 1 + (data[at] == _BACKSLASH)
            if not depth:
                return min(at + 1, end)
        elif code | _CASE_BIT == OPEN_OBJECT:
            depth += 1
        elif depth:
            depth -= code | _CASE_BIT == _CLOSE_OBJECT
        elif code <= _SPACE or code == COMMA or code | _CASE_BIT == _CLOSE_OBJECT:
            break
        at += 1
    return min(at, end)


@inlined
def _json_cell(data: Pointer, at: int, end: int) -> tuple[float, int]:
    value, stop = number(data, at, end, _POINT)
    if stop > at:
        return value, stop
    stop = _past_value(data, at, end)
    null = stop - at == 4 and (data[at], data[at + 1], data[at + 2], data[at + 3]) == _NULL
    return (np.nan if null else UNREAD), stop


@entry(BYTES, _INT, _INT, types.boolean, floats(2), _SPANS, types.Array(_INT, 2, "C"))
def json_rows(
    text: Array, at: int, end: int, lines: bool, numbers: Floats, spans: Array, keys: Array
) -> tuple[int, int, int]:
    """Scan rows that are like the first: values, arrays of one length, or objects with the same
    keys in the same order. They are separated by commas, or else are JSON Lines.

    Notes the span of each key. Returns the number of rows, or 0 if one differs, their width, and
    the position after the last that there is room for.
    """
    data = pointer(text)
    most, room = numbers.shape
    at = _past_space(data, at, end, lines)
    opener = byte(data, at, end)
    nested, width = opener | _CASE_BIT == OPEN_OBJECT, 0
    for row in range(room):
        if nested and byte(data, at, end) != opener:
            return 0, 0, at
        at, cell = at + nested, 0
        while True:
            at = _past_space(data, at, end, lines)
            if cell == (width if row else most):
                return 0, 0, at
            if opener == OPEN_OBJECT:
                if row == 0:
                    keys[cell, 0], keys[cell, 1] = at, _past_value(data, at, end)
                size = keys[cell, 1] - keys[cell, 0]
                if at + size > end or not same(data, at, keys[cell, 0], size):
                    return 0, 0, at
                at = _past_space(data, at + size, end, lines)
                if byte(data, at, end) != _COLON:
                    return 0, 0, at
                at = _past_space(data, at + 1, end, lines)
            value, stop = _json_cell(data, at, end)
            if stop == at or (not nested and data[at] | _CASE_BIT == OPEN_OBJECT):
                return 0, 0, at
            numbers[cell, row], spans[row, cell, 0], spans[row, cell, 1] = value, at, stop
            at, cell = _past_space(data, stop, end, lines), cell + 1
            if not nested or byte(data, at, end) != COMMA:
                break
            at += 1
        if (row and cell != width) or (nested and byte(data, at, end) != opener + 2):  # ] or }
            return 0, 0, at
        at, width = _past_space(data, at + nested, end, lines), cell
        code = byte(data, at, end)
        following = _past_line_end(data, at, end) if lines else at + 1
        following = _past_space(data, following, end, lines)
        more = code == COMMA
        if lines:
            more = _ends_line(code) and not _ends_line(byte(data, following, end))
        if not more or row + 1 == room:
            return row + 1, width, at
        at = following
    return 0, 0, at
