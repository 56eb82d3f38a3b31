"""What a column of a real export is: a number, a category, or nothing to learn from."""

import re
from collections import Counter
from enum import StrEnum
from typing import Any

import numpy as np

from app.tables.cells import readings
from app.tables.columns import Column, Floats

FEW_LEVELS = 64


class Role(StrEnum):
    """Every role but the first two is the reason to leave a column out."""

    NUMBER = "numeric"
    CATEGORY = "categorical"
    COUNTER = "row counter"
    IDENTIFIER = "identifier"
    TIMESTAMP = "timestamp"
    FREE_TEXT = "free text"
    NESTED = "nested values"
    EMPTY = "no values"


# Patterns for a column's name, as lower-case words.
_INDEX_NAME = re.compile(r"|unnamed \d+|index level \d+|rownames")
_ID_NAME = re.compile(r"id( .*)?|.*\b(id|uuid|guid)|(user|customer|account|order|session|row)id")
_CODE_NAME = re.compile(
    r".*(id|\b(no|nr|num|number|key|code|ref|zip|zipcode|postcode|phone))"
    r"|user|customer|client|account|order|session|invoice|serial|sku|card|device"
)
_WORDS_IN_ID = ("aid", "bid", "mid", "grid", "acid", "lipid", "fluid", "liquid", "solid")
_DATE_NAME = re.compile(r".*(date|\bwhen|(?<!per )\bday|timestamp|created|updated).*")
_TIME_NAME = re.compile(rf"{_DATE_NAME.pattern}|.*(time|epoch|\bts\b|\bat$).*")
_NO_TIME_NAME = re.compile(
    r".*\b(bytes|size|amount|price|revenue|cost|count|population|version|firmware)"
)

_MONTH = (  # with only the endings of real months, since "Market 1" is no date
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    "(r?uar[yi]?|vier|ch|s|ts|zo|ile?|[eiy]o?|ust[ius]*|t|t?[eo]m?b(er|re))?"
)
_TIME_TEXT = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b|(19|20)\d\d(-\d\d|.?[qw]\d+)$"
    rf"|\d\d?:\d\d|\d{{8}}t\d|([a-z]+,? )?(\d\d?[ -]?{_MONTH}|{_MONTH})[ .,-]*\d\d?\d?\d?\b",
    re.I,
)
_QUANTITY = re.compile(
    r"(?:[^\w\s#]{1,2}|[A-Z]{3} ) ?[-+]?\d[\d.,]*|[-+]?\d[\d.,]*+(?!st|nd|rd|th).{1,9}"
)


def guess(column: Column) -> Role:
    """The column's role, from its name and its cells."""
    name = " ".join(re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", column.name)).lower()
    if _INDEX_NAME.fullmatch(name) and (name or not column.name):
        return Role.COUNTER
    if _is_named_identifier(name, column):
        return Role.IDENTIFIER
    if holds_numbers(column):
        return _role_of_numbers(name, column.numbers)
    return _role_of_text(name, column)


def holds_numbers(column: Column) -> bool:
    """Whether the column is measurements. If so, a cell that is no number is an error."""
    if column.is_numeric() or not (sample := column.sample()):
        return True
    cells = Counter(str(cell).strip()[:100] for cell in sample)
    numbers = [cell for cell in cells if readings(cell)]
    if all(cell.isdigit() for cell in numbers):
        padded = any(len(cell) > 2 and cell[0] == "0" for cell in numbers)
        others = len(cells) - len(numbers)
        if padded or (numbers and others > max(10, len(cells) / 10) and not _with_unit(cells)):
            return False  # codes, some of which happen to be all digits
    if len(cells) > 5 or len(sample) < 4 * len(cells):  # "4G" and "5G" are levels
        numbers += _with_unit(cells)
    return 2 * len(numbers) >= len(cells) or 2 * sum(map(cells.__getitem__, numbers)) >= len(sample)


def _with_unit(cells: Counter[str]) -> list[str]:
    """The cells that are a number beside the most common unit, as in "$12" or "12 kg"."""
    units: dict[str, list[str]] = {}
    for cell in cells:
        if _QUANTITY.fullmatch(cell) and not readings(cell) and not _TIME_TEXT.match(cell):
            units.setdefault(re.sub(r"[-+]?\d[\d.,]*", "", cell, count=1), []).append(cell)
    found = max(units.values(), key=len, default=[])
    return found if 10 * len(found) >= len(cells) else []


def _is_named_identifier(name: str, column: Column) -> bool:
    if not (sure := _ID_NAME.fullmatch(name)) and not _CODE_NAME.fullmatch(name):
        return False
    cells = [str(cell).removesuffix(".0") for cell in column.sample()]
    if not cells or any(x % 1 for cell in cells for x in readings(cell).values() if x < 2**53):
        return False
    # "invoice_no" is one if its values are long and alike; "atomic_number" and "paid" are none.
    alike = len(set(map(len, cells))) <= 2 and min(map(len, cells)) >= 5
    return bool(sure) or (
        alike and not name.endswith(_WORDS_IN_ID) and all(x[-1].isdigit() for x in cells)
    )


def _role_of_numbers(name: str, values: Floats) -> Role:
    if np.isnan(low := np.fmin.reduce(values)):
        return Role.EMPTY
    head = values[:1000]
    could_be_time = low >= 6e8 or _TIME_NAME.fullmatch(name)
    if not could_be_time and (head % 1 > 0).any():
        return Role.NUMBER
    values = values[~np.isnan(values)]
    if not _NO_TIME_NAME.fullmatch(name) and _is_time(name, values):
        return Role.TIMESTAMP
    return _role_of_whole_numbers(name, values) if (values == values.round()).all() else Role.NUMBER


def _is_time(name: str, values: Floats) -> bool:
    low, high, named = values.min(), values.max(), _TIME_NAME.fullmatch(name)
    in_order = len(values) >= 10 and low < high and _is_sorted(values)
    for unit in (1, 1e3, 1e6, 1e9):
        if 6e8 * unit <= low and high <= 2.2e9 * unit:  # 1989 to 2039, since the Unix epoch
            recent = low >= 1.4e9 * unit and 3600 < (high - low) / unit < 3e8  # since 2014
            return bool(named or in_order or (recent and (values == values.round()).all()))
    for unit in (1, 1e6):
        if 19000101 * unit <= low and high <= 21000000 * unit:  # 20240131, maybe with a time
            month, day = np.divmod(values // unit % 10000, 100)
            return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
    serial = _DATE_NAME.fullmatch(name) and low >= 32000 and high <= 55000  # a spreadsheet's days
    return bool(serial or (in_order and name in ("time", "timestamp", "ts", "epoch")))


def _role_of_whole_numbers(name: str, values: Floats) -> Role:
    n, span = len(values), float(values.max()) - float(values.min())
    if span == n - 1 and (n >= 8 or name == "index") and (abs(np.diff(values)) == 1).all():
        return Role.COUNTER if _is_sorted(values) else Role.NUMBER
    # Measurements this dense would have repeated themselves many times by chance.
    dense = 0 < n - 1 <= span <= n * n / 30 or name in ("index", "level 0")
    huge = values.min() > 2**53 and values.max() < 2**64
    return Role.IDENTIFIER if huge or (dense and len(np.unique(values)) == n) else Role.NUMBER


def _is_sorted(values: Floats) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _role_of_text(name: str, column: Column) -> Role:
    sample: list[Any] = column.sample()
    cells = [str(x).strip() for x in sample if type(x) in (str, int, float, bool)]
    if 2 * len(cells) < len(sample):
        return Role.NESTED
    times = sum(bool(_TIME_TEXT.match(cell)) for cell in cells)
    if 2 * times > len(cells) and not _NO_TIME_NAME.fullmatch(name):
        return Role.TIMESTAMP
    numbered = all(re.fullmatch(r"[^\d\s]+\d+", cell) for cell in cells)  # C17, user-203
    distinct, n = column.n_distinct, len(column)
    if distinct <= min(20 if numbered else FEW_LEVELS, max(n // 2, min(n - 1, 10), 2)):
        return Role.CATEGORY
    return (
        Role.FREE_TEXT if sum(cell.count(" ") for cell in cells) >= len(cells) else Role.IDENTIFIER
    )
