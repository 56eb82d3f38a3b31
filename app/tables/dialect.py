"""How a CSV file is laid out, as read from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, islice, pairwise, tee
from statistics import mode
from typing import NamedTuple

from app.costs import spend
from app.tables.options import TableOptions
from app.tables.scan import MOST_CELLS
from app.tables.text import undecodable
from gmm.data.cells import MISSING, is_missing, readings
from gmm.data.names import fold_name
from gmm.errors import DataError

SAMPLE_BYTES = 2**20
_LONGEST_HEADER = 2**15  # bytes, for the fast path
_SAMPLE_LINES = 100
_SAMPLE_CELLS = 1000
_FRACTION = re.compile(r'(?<=[;\n"])-?\d++[.,][\d.,]++(?=[;\r\n"])')
_MAYBE_UNITS = re.compile(rb"[-,\s]*+[\[(]")
_ANY_DIGIT = str.maketrans("23456789", "11111111")
_UNIT = re.compile(r"\[\D.*\]|\(\D.*\)")


class Dialect(NamedTuple):
    delimiter: str
    decimal: str | None  # None: no number in the sample shows it
    names: tuple[str, ...] | None
    width: int
    start: int  # the byte at which the rows begin
    first_line: int
    skipped: tuple[tuple[int, str], ...] = ()  # lines before there, each with the reason


class _Line(NamedTuple):
    cells: list[str]
    start: int  # its first line in the file, from 1
    end: int  # and its last
    block: int  # blank lines before it
    prose: bool  # with a space after a comma, as in the title "Old Faithful, 1990"

    @property
    def has_number(self) -> bool:
        """Or a marker such as NA, which stands for one."""
        return any(cell and (cell in MISSING or readings(cell)) for cell in self.cells)

    @property
    def filled(self) -> int:
        """Cells with content. An index column's empty name counts."""
        return sum(map(bool, self.cells)) + (not self.cells[0] and all(self.cells[1:]))


def sniff(data: bytes, options: TableOptions, expected: Sequence[str] = ()) -> Dialect:
    """The dialect of the file that begins with `data`; `SAMPLE_BYTES` of it are enough.

    A line that holds all the `expected` names is the header.
    """
    first = data[: data.find(b"\n", 0, _LONGEST_HEADER) + 1]
    plain = options.delimiter in (None, ",") and options.header is not False
    # Under a header with commas, only a quoted cell can hold a decimal comma.
    if plain and expected and (options.decimal or data.find(b'"', len(first), SAMPLE_BYTES) < 0):
        names = _plain_header(first, tuple(expected))
        if names and not _MAYBE_UNITS.match(data, len(first), 2 * _LONGEST_HEADER):
            return Dialect(",", options.decimal, names, len(names), len(first), 2)
    spend(30 * min(len(data), SAMPLE_BYTES), 0.003 + 1e-7 * min(len(data), SAMPLE_BYTES))
    text = _sample(data)
    head = "".join(islice(io.StringIO(text, newline=""), _SAMPLE_LINES))
    # On a tie the comma comes last: in "3,6;79" it is the decimal mark.
    candidates = options.delimiter or [mark for mark in "\t;|," if mark in head] or ","
    splits = {mark: _split(text, mark) for mark in candidates}
    delimiter = max(splits, key=lambda mark: _agreement(splits[mark]))
    if not options.delimiter and not _agreement(splits[delimiter]):
        delimiter = " " if _is_spaced(_split(text, " ")) else ","
    if not (lines := splits.get(delimiter) or _split(text, delimiter)):
        raise DataError("there are no rows: the CSV is empty")

    width = mode(len(line.cells) for line in reversed(lines))
    header = None
    if options.header is not False:
        header = _with_names(lines, expected) or _find_header(lines, width)
    if header is None and options.header:
        header = next(line for line in lines if len(line.cells) == width)
    end = header.end if header else 0
    body = [line for line in lines if line.end > end]
    skipped = [(line, "above the header") for line in range(1, header.start if header else 0)]
    if header and (row := _row_among([x for x in lines if x.end < end], header, body)):
        why = f"may be a row, but the header seems to be line {header.start}; remove one of them"
        raise DataError(f"line {row.start} {why}", line=row.start)
    if header and body and body[0].start == end + 1 and _is_units(body[0], body[1:]):
        skipped += ((line, "units") for line in range(end + 1, body[0].end + 1))
        end = body.pop(0).end
    rows = [line.cells for line in body]
    names = _names(header.cells, rows) if header else None
    width = len(names) if names else width if len(rows) > 2 else len(rows[0])
    rows = rows[: _SAMPLE_CELLS // width + 1]
    marked = [cell for row in rows for cell in row if "," in cell or "." in cell]
    if delimiter == ";" and not any(map(readings, marked)):  # the first fraction may come late
        marked = _FRACTION.findall(text)[:_SAMPLE_CELLS]
    decimal = options.decimal or _find_decimal(marked, delimiter)
    start = len("".join(islice(io.StringIO(text, newline=""), end)).encode())
    start += len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    return Dialect(delimiter, decimal, names, width, start, end + 1, tuple(skipped))


def _sample(data: bytes) -> str:
    sample = data[:SAMPLE_BYTES]
    if b"\0" in sample[:1000].rstrip(b"\0") and not sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError(
            "the file is not text. Send a workbook as xlsx (save an old .xls as that), and "
            "UTF-16 with the option encoding"
        )
    try:
        return codecs.getincrementaldecoder("utf-8-sig")().decode(sample)
    except UnicodeDecodeError as error:
        raise undecodable("UTF-8", sample.count(b"\n", 0, error.start) + 1) from None


@lru_cache(maxsize=64)
def _plain_header(line: bytes, expected: tuple[str, ...]) -> tuple[str, ...] | None:
    """The names in a line that has the expected ones, just so, between commas."""
    text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
    names = tuple(text.split(","))
    tidy = all(x and x == x.strip() for x in names) and not re.search('["\r\ufffd]', text)
    return names if tidy and set(names) >= set(expected) else None


def _with_names(lines: list[_Line], expected: Sequence[str]) -> _Line | None:
    """The first line that holds all the expected names."""
    wanted = set(map(fold_name, expected))
    return next((x for x in lines if wanted and wanted <= set(map(fold_name, x.cells))), None)


def _numeric_columns(rows: list[_Line], width: int) -> list[int]:
    """The columns that hold numbers in the first rows."""
    cells = [row.cells for row in rows[:5] if len(row.cells) >= width]
    return [at for at in range(width) if any(readings(row[at]) for row in cells)]


def _row_among(above: list[_Line], header: _Line, body: list[_Line]) -> _Line | None:
    """A line above the header that has numbers wherever the rows do, and is no title."""
    numeric = _numeric_columns(body, len(header.cells)) if above else []
    for line in above:
        title = line.prose or (line.block < header.block and line.filled <= 2 and 0 not in numeric)
        cells = [line.cells[at] for at in numeric] if len(line.cells) == len(header.cells) else []
        if not title and cells and all(map(readings, cells)):
            return line
    return None


def _is_units(line: _Line, rows: list[_Line]) -> bool:
    """Whether a line is bracketed words, of which one stands above numbers."""
    if not all(_UNIT.fullmatch(cell) or not cell.strip("-") for cell in line.cells):
        return False
    return any(_UNIT.fullmatch(line.cells[at]) for at in _numeric_columns(rows, len(line.cells)))


def _split(text: str, delimiter: str) -> list[_Line]:
    source, written = tee(io.StringIO(text, newline=""))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    lines: list[_Line] = []
    blanks = end = 0
    try:
        for row in reader:
            if len(row) > MOST_CELLS:
                raise csv.Error(f"it has more than {MOST_CELLS:,} cells")
            line = "".join(islice(written, reader.line_num - end))
            start, end = end + 1, reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                prose = delimiter == "," and ", " in line and '"' not in line
                lines.append(_Line(cells, start, end, blanks, prose))
            else:
                blanks += 1
            if len(lines) == _SAMPLE_LINES:
                break
    except csv.Error as error:
        if not lines:  # otherwise the rows before this very long one will do
            raise DataError(f"line {end + 1} cannot be read: {error}", line=end + 1) from None
    return lines


def _agreement(lines: list[_Line]) -> int:
    """How many lines split into the same number of cells, two or more."""
    return max(Counter(len(x.cells) for x in lines if len(x.cells) > 1).values(), default=0)


def _is_spaced(lines: list[_Line]) -> bool:
    """Whether spaces separate numbers, in a file that has no other delimiter."""
    rows = [line.cells for line in lines[1:]]
    if not rows or _agreement(lines) < len(lines):
        return False
    if not all(readings(cell) or is_missing(cell) for row in rows for cell in row):
        return False
    if all(readings(" ".join(row)) for row in rows):
        raise DataError(
            f"{' '.join(rows[0])!r} may be one number or several; "
            "set the option delimiter to ',' for one, or to ' ' for several"
        )
    return True


def _find_header(lines: list[_Line], width: int) -> _Line | None:
    """The line of names, among the titles and export details above the first row of numbers."""
    if lines[-1].has_number and not lines[-1].prose:  # a title may split like a row
        rest = list(dropwhile(lambda line: line.prose or len(line.cells) < width, lines))
        lines = rest if rest and not rest[0].has_number and rest[0].filled == width else lines
    fullest, last = min(3, max(line.filled for line in lines), width), lines[-1]

    def is_detail(line: _Line) -> bool:
        """Like "Rows,272": shorter than a row, or set apart with a word above numbers."""
        apart = line.block < last.block and readings(last.cells[0]) and line.cells[0][:1].isalpha()
        return line.filled < fullest or (line.filled <= 2 and bool(apart))

    first = next((line for line in lines if line.has_number and not is_detail(line)), None)
    if first is None or not any(readings(cell) for line in lines for cell in line.cells):
        header = next((line for line in lines if 2 * line.filled > width), lines[0])
        below = [line.cells for line in lines if line.end > header.end]
        recurs = (
            is_missing(x) or any(row[at : at + 1] == [x] for row in below)
            for at, x in enumerate(header.cells)
        )
        return None if any(map(readings, header.cells)) or all(recurs) else header

    def rank(line: _Line) -> tuple[int, bool, int]:
        return min(line.filled, width), len(line.cells) == width, line.block

    labels = [line for line in lines if line.end < first.end and not line.has_number]
    best = max(labels, key=rank, default=None)
    below = [line.cells for line in lines if line.end > first.end and len(line.cells) == width]
    if (best is None or rank(best)[0] < rank(first)[0]) and _names_numbers(first.cells, below):
        return first
    sparse = best and len(best.cells) == width and 2 * best.filled <= width  # then it is a row
    return None if sparse else best


def _names_numbers(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a line that holds numbers is a header all the same, as "country,2019,2020" is."""
    pairs = list(zip(cells, zip(*below, strict=True), strict=False))
    numbered = [(cell, column) for cell, column in pairs if readings(cell)]
    if not all(re.fullmatch("[0-9]{1,9}", cell) for cell, _ in numbered):
        return False
    if any(readings(column[0]) and not readings(x) and not is_missing(x) for x, column in pairs):
        return True  # a word stands above numbers
    if not (numbers := [int(cell) for cell, _ in numbered]):
        return False
    wholes = {int(x) for _, column in numbered for x in column if re.fullmatch("[0-9]{1,9}", x)}
    if len(numbers) > 1 and all(a < b for a, b in pairwise([1899, *numbers, 2100])):
        return not any(1900 <= whole <= 2100 for whole in wholes)  # years, above no years
    # pandas' 0, 1, 2 or a spectrum's wavelengths, above fractions.
    rising = len(numbers) > 3 and numbers == sorted(set(numbers))
    return (rising or numbers == [*range(len(numbers))]) and len(below) >= 5 and not wholes


def _names(cells: list[str], rows: list[list[str]]) -> tuple[str, ...]:
    names = [cells[0].removeprefix("# "), *cells[1:]]
    while not names[-1] and not any(any(row[len(names) - 1 :]) for row in rows):
        names.pop()
    # pandas numbers the columns that have no names.
    if [name for name in names if name] == [str(at) for at in range(sum(map(bool, names)))]:
        return tuple(name and f"x{name}" for name in names)
    return tuple(names)


def _find_decimal(cells: list[str], delimiter: str) -> str | None:
    """The mark that most cells allow alone. "1,234" and "1.234" allow both."""
    shapes = [cell.translate(_ANY_DIGIT) for cell in cells]  # cells of one shape read alike
    marked = {cell: readings(cell) for cell in dict(zip(shapes, cells, strict=True)).values()}
    counts, votes = Counter(shapes), Counter[str]()
    for cell, found in marked.items():
        if len(found) == 1 and (mark := next(iter(found))) in cell:
            votes[mark] += counts[cell.translate(_ANY_DIGIT)]
    if votes:
        return max(".,", key=votes.__getitem__)
    if delimiter != ";" or not cells:
        return None
    for cell, found in marked.items():
        if "." in cell and len(set(found.values())) > 1:
            raise DataError(
                f"{cell!r} may be {found['.']:g} or {found[',']:g} in a CSV with semicolons; "
                "set the option decimal to '.' or ','"
            )
    return ","
