"""What a time is: seconds since 1970 UTC, from text, an epoch number or a timestamp."""

import functools
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import filterfalse
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from gmm.arrays import Array, Floats
from gmm.data.cells import is_missing, parse_number, to_number, wrong_type
from gmm.errors import OptionError

EXPECTED = "a time, such as 2024-01-31T18:30:00Z or seconds since 1970"
_EARLIEST, _LATEST = -3e10, 1e11  # about the years 1000 and 5000
# As seconds, 1e11 is past the year 5000, and as milliseconds it is 1973. So size tells the unit.
_UNITS = (1.0, 1e3, 1e6, 1e9)
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their number of digits
_COMPACT_YEARS = (1900, 2100)  # as epoch numbers, these are before 1977 or after 2500
# 1987 to 2050 as a spreadsheet counts days; as seconds, the morning of 1 January 1970.
SPREADSHEET_DAYS = _FIRST_DAY, _LAST_DAY = 32_000, 55_000
_QUARTER_HOUR = 900

# In English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)
_MONTHS = {
    spelling: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"  # juin or juillet
}
_ANY_MONTH = "|".join(_MONTHS)
_MONTH = f"(?P<name>{_ANY_MONTH})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_BREAK = r"(?:[-/., ]*| de )"
_WEEKDAY = r"(?:[a-z]+\.?,? )?"
_CLOCK = (
    r"(?:(?:t|_|(?<=\d{4}):|,? +|,? at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?"
)
_EITHER_ORDER = rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}"
_DATES = (
    _EITHER_ORDER,
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_WEEKDAY}{_DAY}{_BREAK}{_MONTH}{_BREAK}{_YEAR}",
    rf"{_WEEKDAY}{_MONTH}{_BREAK}(?:{_DAY}[-/, ]+)?(?P<year>\d{{4}})",
)
_LONGEST = 64  # characters
# Times of day, quarters and days without a year are no instants, but no categories either.
_PARTIAL = (
    rf"\d\d?:\d\d|(19|20)\d\d.?[qw]\d+$|\d\d?[ -]?({_ANY_MONTH})$|({_ANY_MONTH})[ .-]*\d\d?\b"
)


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(day + _CLOCK) for day in _DATES]


@functools.cache
def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise OptionError(f"timezone: {name!r} is no IANA name, such as Europe/Paris") from None


def to_time(cell: Any, zone: tzinfo = UTC, day_first: bool | None = None) -> float:
    """`cell` as seconds since 1970 UTC, or NaN. A time without an offset is on the clock of `zone`;
    of an hour that this clock shows twice, it is the first."""
    if isinstance(cell, str):
        moment = _from_text(cell.strip(), day_first)
    elif type(cell) in (int, float):
        moment = _from_number(to_number(cell))
    elif is_missing(cell):
        return math.nan
    elif isinstance(cell, np.datetime64):
        moment = cell.astype("M8[us]").item()
    elif isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    else:
        moment = _from_number(float(cell)) if isinstance(cell, np.number) else None
    if isinstance(moment, datetime):
        # pandas' own `replace` refuses the hours at which clocks change.
        moment = datetime.combine(moment.date(), moment.time(), moment.tzinfo or zone).timestamp()
    if not isinstance(moment, float) or moment < _EARLIEST or moment > _LATEST:
        raise wrong_type(cell, EXPECTED)
    return moment


def from_numbers(numbers: Floats) -> Floats:
    """As `to_time` for epoch numbers, with infinity for any other."""
    unit = np.searchsorted(_LATEST * np.array(_UNITS[:-1]), abs(numbers), side="right")
    seconds: Floats = numbers / np.array(_UNITS)[unit]
    seconds[(seconds < _EARLIEST) | (seconds > _LATEST)] = np.inf
    if not ((numbers < _FIRST_DAY) | (numbers > _LAST_DAY) & (seconds < np.inf)).any():
        seconds[~np.isnan(numbers)] = np.inf
    for digits in _COMPACT:
        first, last = (year * 10.0 ** (digits - 4) for year in _COMPACT_YEARS)
        seconds[(first <= numbers) & (numbers < last)] = np.inf
    return seconds


def from_timestamps(stamps: Array, zone: tzinfo) -> Floats:
    """As `to_time` for an array of datetime64 on the clock of `zone`."""
    seconds: Floats = (stamps.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    seconds[(seconds < _EARLIEST) | (seconds > _LATEST)] = np.inf
    if zone is not UTC:
        known = np.isfinite(seconds)
        quarters, places = np.unique(seconds[known] // _QUARTER_HOUR, return_inverse=True)
        clocks = (quarters * _QUARTER_HOUR).astype("M8[s]").tolist()
        offsets = [clock.replace(tzinfo=zone).utcoffset().total_seconds() for clock in clocks]
        seconds[known] -= np.array(offsets)[places]
    return seconds


def to_text(seconds: Floats) -> list[str | None]:
    """ISO text in UTC, with as many decimals as the times need."""
    known = np.isfinite(seconds)
    micros = np.round(np.where(known, seconds, 0) * 1e6).astype(np.int64)
    unit: Any = "us" if (micros % 1000).any() else "ms" if (micros % 10**6).any() else "s"
    texts = np.datetime_as_string(micros.view("M8[us]"), unit, "UTC").astype(object)
    texts[~known] = None
    return list(texts)


def shows_day_first(cells: Iterable[Any]) -> bool | None:
    """The order of the first date that can be read in one way only, such as 31/01/2024."""
    for cell in cells:
        if isinstance(cell, str) and (found := re.match(_EITHER_ORDER, cell.strip())):
            day, month = int(found["first"]), int(found["next"])
            if min(day, month) <= 12 < max(day, month):
                return day > 12
    return None


def looks_like_time(text: str) -> bool:
    """Whether `text` begins as a date or a time of day does, be it a usable one or not."""
    text = _plain(text[:_LONGEST])
    return bool(re.match(rf"\d{{8}}t\d|{_PARTIAL}", text)) or any(
        (found := pattern.match(text)) and not text[found.end() : found.end() + 1].isdigit()
        for pattern in _patterns()
    )


def _from_number(number: float) -> datetime | float | None:
    if _FIRST_DAY <= number <= _LAST_DAY:
        raise ValueError(f"{number:g} may be a spreadsheet's count of days; format it as a date")
    for digits, spelling in _COMPACT.items():
        if _COMPACT_YEARS[0] <= number / 10.0 ** (digits - 4) < _COMPACT_YEARS[1]:
            try:
                return datetime.strptime(f"{number:.0f}", spelling)
            except ValueError:
                break
    for unit in _UNITS:
        if not abs(number) >= _LATEST * unit:
            return number / unit
    return None


def _from_text(text: str, day_first: bool | None) -> datetime | float | None:
    if text[4:5] == "-" or text[8:9] == "T":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if len(text) > _LONGEST:
        return None
    plain = _plain(text)
    for pattern in _patterns():
        if found := pattern.fullmatch(plain):
            return _from_fields(text, found.groupdict(), day_first)
    return None if (number := parse_number(text, ".")) is None else _from_number(number)


def _from_fields(text: str, fields: dict[str, Any], day_first: bool | None) -> datetime | None:
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    if "first" in fields:
        day, month = _ordered(text, fields, day_first)
    else:
        day = int(fields.get("day") or 1)
        month = _MONTHS[fields["name"]] if "name" in fields else int(fields["month"])
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["half"] and hour <= 12:
        hour = hour % 12 + 12 * (fields["half"] == "pm")
    micros = int((fields["fraction"] or ".")[1:7].ljust(6, "0"))
    try:
        zone = UTC if fields["utc"] else None
        if offset := fields["offset"]:
            minutes = 60 * int(offset[1:3]) + int(offset[3:].lstrip(":") or 0)
            zone = timezone(timedelta(minutes=-minutes if offset[0] == "-" else minutes))
        return datetime(year, month, day, hour, minute, second, micros, zone)
    except ValueError:
        return None


def _ordered(text: str, fields: dict[str, Any], day_first: bool | None) -> tuple[int, int]:
    """The day and the month."""
    first, second = int(fields["first"]), int(fields["next"])
    if day_first is None:
        if first != second and max(first, second) <= 12 and fields["mark"] != ".":
            raise ValueError(
                f"{reprlib.repr(text)} is ambiguous: the day or the month may come first; set the "
                "option day_first to true or false, or write dates as in 2024-01-31"
            )
        day_first = second <= 12
    day, month = (first, second) if day_first else (second, first)
    if day <= 12 < month:
        raise ValueError(
            f"{reprlib.repr(text)} does not have the {'day' if day_first else 'month'} first, as "
            "this column's dates do; write dates alike, or set the option day_first"
        )
    return day, month


def _plain(text: str) -> str:
    if not text.isascii():
        text = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", text)))
    return text.lower()
