"""What one cell means: a number, a level or a gap, however it was written."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from gmm.errors import DataError

ABSENT = object()  # stands for a key that a record lacks
GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", r"\N", "?"})
_GAPS_AMONG_NUMBERS = {gap.lower() for gap in GAPS} | {"none", "-nan", "-", "--", "\u2014", "."}
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")


def _number_syntax(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.A
    )


_SYNTAX = {".": _number_syntax(".", ","), ",": _number_syntax(",", ".")}
_DIGITS = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


def fault(row: int, column: str, why: str) -> DataError:
    return DataError(f"row {row}, column {column!r}: {why}", row, column)


def ragged(row: int, n_cells: int, names: Sequence[str]) -> DataError:
    """The fault of a row that has `n_cells` cells for the columns `names`."""
    counts = f"expected {len(names)} cells, found {n_cells}"
    if n_cells < len(names):
        return fault(row, names[n_cells], f"the row ends before this column; {counts}")
    return fault(row, names[-1], f"the row goes on after this last column; {counts}")


def parse_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark; NaN for a gap, None for other text."""
    if not text.isascii():
        # NFKC would also turn the exponent of 10² into a digit.
        text = "".join(c if c.isdigit() and not c.isdecimal() else _plain(c) for c in text)
    text = text.strip().lower()
    if text in _GAPS_AMONG_NUMBERS:
        return math.nan
    if text.lstrip("+-") in ("inf", "infinity"):
        return math.inf
    if text[0] + text[-1] == "()":
        text = "-" + text[1:-1]
    elif text[-1] == "-":
        text = "-" + text[:-1]
    return float(text.translate(_DIGITS[decimal])) if _SYNTAX[decimal].fullmatch(text) else None


def _plain(character: str) -> str:
    return unicodedata.normalize("NFKC", character).translate(_MINUS_SIGNS)


def readings(text: str) -> dict[str, float]:
    """By decimal mark, the number that `text` spells. Empty for a gap or for other text."""
    numbers = {mark: parse_number(text, mark) for mark in ".,"}
    return {mark: x for mark, x in numbers.items() if x is not None and not math.isnan(x)}


def is_gap(cell: Any) -> bool:
    """Whether `cell` would be a missing value in a column of numbers."""
    if isinstance(cell, str):
        return cell.strip().lower() in _GAPS_AMONG_NUMBERS
    return cell is None or cell is ABSENT or cell != cell


def to_number(cell: Any, decimal: str | None) -> float:
    """`cell` as a float, or a `ValueError` that says why it is none.

    Where the decimal mark is unknown it is a point, and a number with a comma is in doubt.
    """
    if cell is None:
        return math.nan
    if type(cell) in (int, float):
        return float(cell)
    if type(cell) is not str:
        raise ValueError(_misfit(cell, "a number"))
    number = parse_number(cell, decimal or ".")
    if number is not None and (decimal or "," not in cell or "." in cell or cell.count(",") > 1):
        return number
    if not readings(cell):
        raise ValueError(_misfit(cell, "a number"))
    doubt = f"does not fit the decimal mark {decimal!r}" if decimal else "has a comma"
    raise ValueError(f"{reprlib.repr(cell)} {doubt}; set the option decimal to ',' or '.'")


def to_label(cell: Any) -> str:
    """The one spelling of a level, so that 3, 3.0 and "3" agree, as do true and "TRUE"."""
    if cell is None or cell != cell:
        return ""
    if type(cell) not in (str, int, float, bool):
        raise ValueError(_misfit(cell, "a number or text"))
    if cell in (math.inf, -math.inf):
        raise ValueError("infinity is not a level")
    label = unicodedata.normalize("NFC", str(cell)).replace("\0", "").strip()
    if label.lower() in ("true", "false"):
        return label.lower()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)\.0+", label)) else label


def gaps_among(labels: Collection[str]) -> frozenset[str]:
    """The labels that mean a missing value. Among codes such as US and DE, NA is a level."""
    others = set(labels) - GAPS
    codes = [x for x in others - {"YES", "NO"} if re.fullmatch("[A-Z]{2}|EMEA|APAC|LATAM", x)]
    return GAPS - {"NA"} if 2 * len(codes) > len(others) else GAPS


def _misfit(cell: Any, expected: str) -> str:
    if cell is ABSENT:
        return "the key is absent; send null for a missing value"
    return f"{reprlib.repr(cell)} is not {expected}"
