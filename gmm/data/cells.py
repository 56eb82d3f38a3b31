"""What one cell means, however it was written: a missing value, a number, a label or a flag.

A conversion that fails raises a `ValueError` that says why.
"""

import math
import re
import reprlib
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

ABSENT = object()  # stands for a key that a record lacks
MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", r"\N", "?"}
)
LONGEST_WORD = 1000  # characters; longer text is no number, and is compared as it is
INFINITE = "infinity is not a value; leave the cell empty"
_NO_NUMBER = {*map(str.lower, MISSING), "none", "nat", "-nan", "-", "--", "\u2014", "."}
_FLAGS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}
_REPR = reprlib.Repr()
_REPR.maxstring = _REPR.maxother = 60
_WHOLE = re.compile(r"(-?\d+)\.0+")
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")


@dataclass(frozen=True)
class Opaque:
    """Stands for each cell of a column whose type is not read."""

    type: str

    def __repr__(self) -> str:
        return f"a {self.type}"


def _number_syntax(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.A
    )


_SYNTAX = {".": _number_syntax(".", ","), ",": _number_syntax(",", ".")}
_DIGITS = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


def parse_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark; NaN if missing, None for other text."""
    if len(text) > LONGEST_WORD:
        return None
    if not text.isascii():
        # NFKC would also turn the exponent of 10² into a digit.
        text = "".join(c if c.isdigit() and not c.isdecimal() else _plain(c) for c in text)
    text = text.strip().lower()
    if text in _NO_NUMBER:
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
    """By decimal mark, the number that `text` spells. Empty if missing or other text."""
    numbers = {mark: parse_number(text, mark) for mark in ".,"}
    return {mark: x for mark, x in numbers.items() if x is not None and not math.isnan(x)}


def is_null(cell: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which is not even equal to itself."""
    return cell is None or (np.ndim(equal := cell == cell) == 0 and str(equal) != "True")


def is_missing(cell: Any) -> bool:
    """Whether `cell` would be a missing value in a column of numbers or times."""
    return cell.strip().lower() in _NO_NUMBER if isinstance(cell, str) else is_null(cell)


def to_number(cell: Any, decimal: str | None = None) -> float:
    """`cell` as a finite float, or NaN.

    Where the decimal mark is unknown it is a point, and a number with a comma is ambiguous.
    """
    if isinstance(cell, str):
        number = _read_number(cell, decimal)
    elif isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, bool):
        number = math.inf if isinstance(cell, int) and cell.bit_length() > 1023 else float(cell)
    elif is_null(cell):
        return math.nan
    else:
        raise wrong_type(cell, "a number")
    if math.isinf(number):
        raise ValueError(INFINITE)
    return number


def _read_number(text: str, decimal: str | None) -> float:
    number = parse_number(text, decimal or ".")
    if number is not None and (decimal or "," not in text or "." in text or text.count(",") > 1):
        return number
    if not readings(text):
        raise wrong_type(text, "a number")
    why = f"does not fit the decimal mark {decimal!r}" if decimal else "has a comma"
    raise ValueError(f"{reprlib.repr(text)} {why}; set the option decimal to ',' or '.'")


def to_label(cell: Any) -> str:
    """The one spelling of a level, so that 3, 3.0 and "3" agree, as do true and "TRUE"."""
    if not isinstance(cell, str | int):
        if is_null(cell):
            return ""
        if cell is ABSENT or isinstance(cell, list | dict | np.ndarray | Opaque):
            raise wrong_type(cell, "a number or text")
        if cell in (math.inf, -math.inf):
            raise ValueError(INFINITE)
    label = unicodedata.normalize("NFC", str(cell)).replace("\0", "").strip()
    if label.lower() in ("true", "false"):
        return label.lower()
    return whole[1] if ".0" in label and (whole := _WHOLE.fullmatch(label)) else label


def to_flag(cell: Any) -> float:
    """1 for true, and 0 for false or a missing value."""
    if (flag := _FLAGS.get(label := to_label(cell).lower())) is None and not is_missing(label):
        raise wrong_type(cell, "true, false, 1 or 0")
    return flag or 0.0


def wrong_type(cell: Any, expected: str) -> ValueError:
    if cell is ABSENT:
        return ValueError("the key is absent; send null for a missing value")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    quoted = repr(cell) if isinstance(cell, Opaque) else _REPR.repr(cell)
    return ValueError(f"{quoted} is not {expected}")
