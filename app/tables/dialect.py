"""How a CSV file is laid out, as read from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, filterfalse, islice, pairwise, tee, zip_longest
from typing import NamedTuple

from app.tables.cells import GAPS, is_gap, readings
from app.tables.options import TableOptions
from gmm.errors import DataError

SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 100
_SAMPLE_CELLS = 2000
# No leading zero and too short to lose digits: reading it as a float keeps all that it says.
_PLAIN_NUMBER = re.compile(r"(-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]?\d+)?)?", re.A)
_FRACTION = re.compile(r'(?<=[;\n"])-?\d++[.,][\d.,]++(?=[;\r\n"])')
_UNIT = re.compile(r"-*|\[\D.*\]|\(\D.*\)")
NOT_UTF8 = "the CSV is not UTF-8 text; save it as UTF-8"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str | None  # None: no number in the sample shows it
    skip_lines: int  # titles, the header and a line of units
    names: tuple[str, ...] | None
    width: int  # cells in a line, which may end in empty ones that have no name
    plain: dict[int, str]  # the columns of plain numbers, each with the text of its gaps
    untidy: bool  # with spaces before quotes or bare CRs, which Polars would misread


class _Line(NamedTuple):
    cells: list[str]
    end: int  # lines of the file, up to and including this one
    block: int  # blank lines before it
    prose: bool  # with a space after a comma, as in the title "Old Faithful, 1990"

    @property
    def has_number(self) -> bool:
        """Or a marker such as NA, which stands for one."""
        return any(cell and (cell in GAPS or readings(cell)) for cell in self.cells)

    @property
    def filled(self) -> int:
        """Cells with content. An index column's empty name counts."""
        return sum(map(bool, self.cells)) + (not self.cells[0] and all(self.cells[1:]))


def sniff(data: bytes, options: TableOptions, expected: Sequence[str] = ()) -> Dialect:
    """The dialect of the file that begins with `data`; `SAMPLE_BYTES` of it are enough.

    A line that holds all the `expected` names is the header.
    """
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data[:SAMPLE_BYTES])
    except UnicodeDecodeError:
        raise DataError(NOT_UTF8) from None
    head = "".join(islice(io.StringIO(text, newline=""), _SAMPLE_LINES))
    # On a tie the comma comes last: in "3,6;79" it is the decimal mark.
    candidates = options.delimiter or [mark for mark in "\t;|," if mark in head] or ","
    splits = {mark: _split(text, mark) for mark in candidates}
    delimiter = max(splits, key=lambda mark: _agreement(splits[mark]))
    if not options.delimiter and not _agreement(splits[delimiter]):
        delimiter = " " if _is_spaced(_split(text, " ")) else ","
    if not (lines := splits.get(delimiter) or _split(text, delimiter)):
        raise DataError("there are no rows: the CSV is empty")

    width = _mode([len(line.cells) for line in lines[::-1]])
    header = None
    if options.header is not False:
        named = (line for line in lines if expected and set(line.cells).issuperset(expected))
        header = next(named, None) or _find_header(lines, width)
    if header is None and options.header:
        header = next(line for line in lines if len(line.cells) == width)
    skip_lines = header.end if header else 0
    body = [line for line in lines if line.end > skip_lines]
    if header and body and all(map(_UNIT.fullmatch, body[0].cells)):
        skip_lines = body.pop(0).end
    rows = [line.cells for line in body]
    names = _names(header.cells, rows) if header else None
    width = max(width, len(names)) if names else len(rows[0])
    rows = rows[: _SAMPLE_CELLS // width + 1]
    marked = [cell for row in rows for cell in row if "," in cell or "." in cell]
    if delimiter == ";" and not any(map(readings, marked)):  # the first fraction may come late
        marked = _FRACTION.findall(text)[:_SAMPLE_CELLS]
    return Dialect(
        delimiter=delimiter,
        decimal=options.decimal or _find_decimal(marked, delimiter),
        skip_lines=skip_lines,
        names=names,
        width=width,
        plain=_plain_columns(rows),
        untidy=delimiter == " "
        or f'{delimiter} "' in head
        or head.count("\r") > head.count("\r\n"),
    )


def _split(text: str, delimiter: str) -> list[_Line]:
    source, written = tee(io.StringIO(text, newline=""))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    lines: list[_Line] = []
    blanks = end = 0
    try:
        for row in reader:
            line, end = "".join(islice(written, reader.line_num - end)), reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                prose = delimiter == "," and ", " in line and '"' not in line
                lines.append(_Line(cells, end, blanks, prose))
            else:
                blanks += 1
            if len(lines) == _SAMPLE_LINES:
                break
    except csv.Error as error:
        raise DataError(f"line {reader.line_num} of the CSV cannot be read: {error}") from None
    return lines


def _mode(counts: list[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def _agreement(lines: list[_Line]) -> int:
    """How many lines split into the same number of cells, two or more."""
    return max(Counter(len(x.cells) for x in lines if len(x.cells) > 1).values(), default=0)


def _is_spaced(lines: list[_Line]) -> bool:
    """Whether spaces separate numbers, in a file that has no other delimiter."""
    rows = [line.cells for line in lines[1:]]
    if not rows or _agreement(lines) < len(lines):
        return False
    if not all(readings(cell) or is_gap(cell) for row in rows for cell in row):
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
    if first is None:
        header = next((line for line in lines if 2 * line.filled > width), lines[0])
        below = [line.cells for line in lines if line.end > header.end]
        recurs = (
            any(row[at : at + 1] == [x] for row in below) for at, x in enumerate(header.cells)
        )
        return None if header.has_number or all(recurs) else header

    def rank(line: _Line) -> tuple[int, bool, int]:
        return min(line.filled, width), len(line.cells) == width, line.block

    labels = [line for line in lines if line.end < first.end and not line.has_number]
    best = max(labels, key=rank, default=None)
    below = [line.cells for line in lines if line.end > first.end and len(line.cells) == width]
    if (best is None or rank(best)[0] < rank(first)[0]) and _names_numbers(first.cells, below):
        return first
    sparse = best and len(best.cells) == width and 2 * best.filled <= width  # a row, with gaps
    return None if sparse else best


def _names_numbers(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a line that holds numbers is a header all the same, as "country,2019,2020" is."""
    pairs = list(zip(cells, zip(*below, strict=True), strict=False))
    numbered = [(cell, column) for cell, column in pairs if readings(cell)]
    if not all(re.fullmatch("[0-9]{1,9}", cell) for cell, _ in numbered):
        return False
    if any(readings(column[0]) and not readings(x) and not is_gap(x) for x, column in pairs):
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


def _plain_columns(rows: list[list[str]]) -> dict[int, str]:
    columns = zip_longest(*rows, fillvalue="")
    odd = [set(filterfalse(_PLAIN_NUMBER.fullmatch, cells)) for cells in columns]
    gaps = {at: "".join(gap) for at, gap in enumerate(odd) if len(gap) < 2 and gap <= GAPS}
    usual = max(gaps.values(), default="")  # for the columns whose first gap comes later
    return {at: gap or usual for at, gap in gaps.items()}


def _find_decimal(cells: list[str], delimiter: str) -> str | None:
    """The mark that most cells allow alone. "1,234" and "1.234" allow both."""
    if "," not in "".join(cells) and any(list(readings(x)) == ["."] for x in cells):
        return "."
    marked = {x: readings(x) for x in cells}
    votes = Counter(m for x, found in marked.items() for m in found if len(found) == 1 and m in x)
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
