"""Which labels are one level, and the numbers that stand for them."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gmm.data.caching import cached_property
from gmm.data.cells import LONGEST_WORD, MISSING, to_label
from gmm.errors import DataError

MAX_LEVELS = 1000  # of a feature: each costs every component a parameter
MAX_ENTITIES = 1_000_000  # their names and baselines are part of the model
_SPELLINGS_PER_LEVEL = 2  # on average, at most
_REGION_CODE = re.compile("(?!NO)[A-Z]{2}|EMEA|APAC|LATAM")


class Codes:
    """A cell's position in `levels`: their count for an unseen level, NaN for a missing cell."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self._exact = {level: code for code, level in enumerate(levels) if level}

    def __call__(self, cell: Any) -> float:
        if type(cell) is str and (code := self._exact.get(cell)) is not None:
            return code
        if (code := self._exact.get(label := to_label(cell))) is not None:
            return code
        if label in MISSING and (label != "NA" or not self._are_regions):
            return math.nan
        key = fold(label)
        return self._alike.get(key, self._exact.get(key, len(self._levels)))

    @cached_property
    def _alike(self) -> dict[str, int]:
        """By the other spellings of the levels."""
        alike = {}
        for level, code in self._exact.items():
            if (key := fold(to_label(level))) != level:
                alike[key] = code
            if key in ("false", "true"):  # as an array of numbers holds them
                alike[str(int(key == "true"))] = code
        return alike

    @cached_property
    def _are_regions(self) -> bool:
        return _are_regions(self._levels)


def fold(label: str) -> str:
    """What "Phone", "PHONE" and "phone." have in common."""
    if len(label) > LONGEST_WORD:
        return label
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def choose_levels(name: str, counts: Mapping[str, int], limit: int) -> tuple[str, ...]:
    """The levels of a column whose labels have these counts."""
    missing = MISSING - {"NA"} if "NA" in counts and _are_regions(counts) else MISSING
    levels = merge_spellings({label: n for label, n in counts.items() if label not in missing})
    if not levels:
        raise DataError(f"column {name!r} has no values; leave it out", column=name)
    check_count(name, len(levels), limit)
    return levels


def merge_spellings(counts: Mapping[str, int]) -> tuple[str, ...]:
    """The most common of several spellings is the level. In short codes, case counts: Aa, AA."""
    levels: dict[object, str] = {}
    for label in sorted(counts):
        key: object = (folded := fold(label))
        if len(folded) <= 2:
            key = (folded, *(letter.isupper() for letter in label if letter.isalpha()))
        if counts[label] > counts[levels.setdefault(key, label)]:
            levels[key] = label
    return tuple(sorted(levels.values()))


def check_count(name: str, n_levels: int, limit: int) -> None:
    if n_levels > limit:
        why = f"has more than the limit of {limit:,} distinct values"
        raise DataError(f"column {name!r} {why}; leave it out", column=name)


def check_spellings(name: str, n_labels: int, limit: int) -> None:
    """Refuse a column early, before its labels are merged into levels."""
    check_count(name, n_labels // _SPELLINGS_PER_LEVEL, limit)


def to_identifier(cell: Any) -> float:
    """A number that is the same for a label in every file and process. NaN if it is missing."""
    if (label := to_label(cell)) in MISSING:
        return math.nan
    digest = hashlib.blake2b(label.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 11  # a float holds 53 bits


def _are_regions(labels: Collection[str]) -> bool:
    """Among codes such as US and DE, NA is a level."""
    others = [label for label in labels if label not in MISSING]
    return 2 * sum(bool(_REGION_CODE.fullmatch(label)) for label in others) > len(others)
