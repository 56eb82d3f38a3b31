"""What a column of a real export is: a number, a category, or nothing to learn from.

Numbers are left out only on firm evidence. `gmm.data.checks` warns of the rest.
"""

import re
from collections import Counter
from datetime import date, time
from enum import StrEnum

import numpy as np

from gmm.arrays import Floats
from gmm.data.cells import Opaque, readings
from gmm.data.levels import MAX_LEVELS
from gmm.data.table import Column
from gmm.data.texts import Texts
from gmm.data.times import SPREADSHEET_DAYS, looks_like_time

_HANDFUL = 10  # so few labels are a category even if none repeats, as in a table of counts
_FEW_LEVELS = 64  # up to so many are a category if they repeat at all
_ROWS_PER_LEVEL = 20  # more are a category if each has enough rows to be learned
_FEW_NUMBERED, _ROWS_PER_NUMBERED = 20, 100  # likewise for labels such as C17, often identifiers
SURE_ROWS = 8  # a pattern over so many rows is no coincidence
_EXPECTED_REPEATS = 15  # among measurements; none at all has a chance of 3e-7
_EPOCH_YEARS = (6e8, 2.2e9)  # 1989 to 2039, in seconds


class Role(StrEnum):
    """From `COUNTER` on, a role is the reason why a column is no feature."""

    NUMBER = "numeric"
    CATEGORY = "categorical"
    TIME = "time"
    ENTITY = "entity"
    LABEL = "label"
    COUNTER = "row counter"
    IDENTIFIER = "identifier"
    TIMESTAMP = "timestamp"
    FREE_TEXT = "free text"
    NESTED = "nested values"
    EMPTY = "no values"


# Patterns for a column's whole name, as `words` gives it.
_INDEX_NAME = re.compile(r"|unnamed \d+|index level \d+|rownames")
_OWNER = "user|customer|client|account|order|session|invoice|serial|card|device|row|ticket|product"
_ID_NAME = re.compile(rf"id( .*)?|.*\b(id|uuid|guid)|({_OWNER})id")
_CODE_NAME = re.compile(
    rf"({_OWNER})( ?(no|nr|num|number))?"
    r"|.*\b(key|code|ref|sku|zip|zipcode|postcode|phone( number)?)"
)
_TIME_UNIT = r"( (utc|unix|epoch|key|[mun]?s|sec|seconds|millis|micros|nanos))*"
_DATE_NAME = re.compile(rf"(date( of .*)?|.*\b(date|datetime|timestamp|dt)|day|when){_TIME_UNIT}")
_TIME_NAME = re.compile(
    r"(.*\b(ts|epoch|time stamp)|.*(ed|seen) (at|on|time)|(last |first )?(created|updated|modified"
    r"|seen)|((event|start|end|create|update|log|unix|utc|local|date) ?)?time"
    rf"|t|millis){_TIME_UNIT}"
)
_VERSION_NAME = re.compile(r".*\b(version|firmware|release|build)")
_QUANTITY = re.compile(
    r"(?:[^\w\s#]{1,2}|[A-Z]{3} ) ?[-+]?\d[\d.,]*|[-+]?\d[\d.,]*+(?!st|nd|rd|th).{1,9}"
)


def words(name: str) -> str:
    """customerID and customer_id as "customer id"."""
    return " ".join(re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", name[:200])).lower()


def guess(column: Column) -> Role:
    """The column's role, from its name and its cells."""
    name = words(column.name)
    if _INDEX_NAME.fullmatch(name) and (name or not column.name):
        return Role.COUNTER
    if _is_named_identifier(name, column):
        return Role.IDENTIFIER
    return _role_of_numbers(name, column) if holds_numbers(column) else _role_of_text(name, column)


def holds_numbers(column: Column) -> bool:
    """Whether the column is measurements. If so, a cell that is no number is an error."""
    if column.is_numeric or not (sample := column.sample):
        return True
    cells = Counter(str(cell).strip()[:100] for cell in sample)
    if Column("", Texts.of(list(cells)), column.decimal).is_numeric:
        return True
    numbers = [cell for cell in cells if readings(cell)]
    if all(cell.isdigit() for cell in numbers):
        padded = any(len(cell) > 2 and cell[0] == "0" for cell in numbers)
        others = len(cells) - len(numbers)
        if padded or (numbers and others > max(10, len(cells) / 10) and not _with_unit(cells)):
            return False  # codes, some of which happen to be all digits
    if len(cells) > 5 or len(sample) < 4 * len(cells):  # "4G" and "5G" are levels
        numbers += _with_unit(cells)
    return 2 * len(numbers) >= len(cells) or 2 * sum(map(cells.__getitem__, numbers)) >= len(sample)


def counts_rows(values: Floats) -> bool:
    """Whether the values go up, or down, by 1."""
    if len(values) < SURE_ROWS or abs(values[-1] - values[0]) != len(values) - 1:
        return False
    return bool((abs(np.diff(values)) == 1).all())


def in_epoch_range(low: float, high: float) -> bool:
    return any(
        _EPOCH_YEARS[0] <= low / u and high / u <= _EPOCH_YEARS[1] for u in (1, 1e3, 1e6, 1e9)
    )


def _with_unit(cells: Counter[str]) -> list[str]:
    """The cells that are a number beside the most common unit, as in "$12" or "12 kg"."""
    units: dict[str, list[str]] = {}
    for cell in cells:
        if _QUANTITY.fullmatch(cell) and not readings(cell) and not looks_like_time(cell):
            units.setdefault(re.sub(r"[-+]?\d[\d.,]*", "", cell, count=1), []).append(cell)
    found = max(units.values(), key=len, default=[])
    return found if 10 * len(found) >= len(cells) else []


def _is_named_identifier(name: str, column: Column) -> bool:
    if not (sure := _ID_NAME.fullmatch(name)) and not _CODE_NAME.fullmatch(name):
        return False
    cells = [str(cell).strip().removesuffix(".0") for cell in column.sample]
    if not cells or any(x % 1 for cell in cells for x in readings(cell).values() if x < 2**53):
        return False
    # "invoice_no" is one if its values are long and alike.
    alike = len(set(map(len, cells))) <= 2 and min(map(len, cells)) >= 5
    return bool(sure) or (alike and all(cell[-1].isdigit() for cell in cells))


def _role_of_numbers(name: str, column: Column) -> Role:
    values = column.numbers
    if np.isnan(low := np.fmin.reduce(values, initial=np.nan)):
        return Role.EMPTY
    named = bool(_DATE_NAME.fullmatch(name) or _TIME_NAME.fullmatch(name))
    if not named and low < _EPOCH_YEARS[0] and (values[:1000] % 1 > 0).any():
        return Role.NUMBER
    values = values[~np.isnan(values)]
    if _is_time(name, named, values):
        return Role.TIMESTAMP
    if (values != values.round()).any():
        return Role.NUMBER
    if counts_rows(values):
        return Role.COUNTER
    n, span = len(values), float(values.max()) - float(low)
    if low > 2**53:  # no measurement is written to so many digits
        return Role.IDENTIFIER if all(str(x).isdigit() for x in column.sample) else Role.NUMBER
    # A running total does not repeat either, so only values out of order are evidence.
    dense = 0 < n - 1 <= span <= n * n / (2 * _EXPECTED_REPEATS) and not is_sorted(values)
    unique = (dense or name in ("index", "level 0")) and len(np.unique(values)) == n
    return Role.IDENTIFIER if unique else Role.NUMBER


def _is_time(name: str, named: bool, values: Floats) -> bool:
    low, high, many = values.min(), values.max(), len(values) >= SURE_ROWS
    if in_epoch_range(low, high):
        return named or (many and _ticks(values))
    for unit in (1, 1e6):
        if 19000101 * unit <= low and high <= 21000000 * unit:  # 20240131, maybe with a time
            month, day = np.divmod(values // unit % 10000, 100)
            valid = ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
            return bool(valid and (named or len(np.unique(values // unit)) >= SURE_ROWS))
    if _DATE_NAME.fullmatch(name) and SPREADSHEET_DAYS[0] <= low <= high <= SPREADSHEET_DAYS[1]:
        return True
    clock = name in ("time", "timestamp", "ts", "epoch")
    return bool(clock and many and low < high and is_sorted(values))


def _ticks(values: Floats) -> bool:
    """Whether most steps are the same, as a clock's are."""
    steps = np.diff(values[:10_000])
    steps = steps[steps != 0]
    return len(steps) >= SURE_ROWS - 1 and bool((steps == np.median(steps)).mean() > 0.5)


def is_sorted(values: Floats) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _role_of_text(name: str, column: Column) -> Role:
    sample = column.sample
    if 2 * sum(isinstance(cell, date | time | np.datetime64) for cell in sample) > len(sample):
        return Role.TIMESTAMP
    nested = (list, dict, tuple, bytes, np.ndarray, Opaque)
    cells = [str(cell).strip()[:200] for cell in sample if not isinstance(cell, nested)]
    if 2 * len(cells) < len(sample):
        return Role.NESTED
    if 2 * sum(map(looks_like_time, cells)) > len(cells) and not _VERSION_NAME.fullmatch(name):
        return Role.TIMESTAMP
    numbered = all(re.fullmatch(r"[^\d\s]+\d+", cell) for cell in cells)
    few, rows = (_FEW_NUMBERED, _ROWS_PER_NUMBERED) if numbered else (_FEW_LEVELS, _ROWS_PER_LEVEL)
    n = len(column)
    most = min(few, max(n // 2, _HANDFUL))
    if not re.fullmatch(_OWNER, name):  # there will be new customers, however often these came
        most = max(most, min(n // rows, MAX_LEVELS))
    if column.n_distinct <= most:
        return Role.CATEGORY
    return Role.FREE_TEXT if sum(x.count(" ") for x in cells) >= len(cells) else Role.IDENTIFIER
