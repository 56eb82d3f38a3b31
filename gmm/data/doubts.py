"""Warnings about features that may be none, each with the option that settles it."""

import re
from collections.abc import Iterator

import numpy as np

from gmm.arrays import Floats
from gmm.data.cells import to_flag
from gmm.data.roles import in_epoch_range, is_sorted, words
from gmm.data.table import Column

_LOOKED_AT = 4096  # rows, evenly spaced
_FEWEST_ROWS = 10  # fewer rise by chance
_SENTINEL_SHARE, _SENTINEL_ROWS = 0.01, 5  # a rarer value is an outlier, which training handles
_SENTINEL_GAP = 3  # from the nearest other value, in interquartile ranges of the others
_LABEL_NAME = re.compile(
    r"y|.*\b(label(s|l?ed)?|target|class|truth)"
    r"|.*\b(is)?(fraud\w*|anomal\w+|outlier|attack|malicious|abnormal|failure|defect\w*)\b.*"
)


def about_label(column: Column) -> Iterator[str]:
    if _LABEL_NAME.fullmatch(words(column.name)):
        try:
            if len(set(map(to_flag, column.distinct[0].take(slice(10)).to_list()))) < 2:
                return
        except ValueError:
            return
        yield (
            f"column {column.name!r} is a feature, but looks like a label. If it marks known "
            "anomalies, set label_column; otherwise scoring needs it too"
        )


def about_numbers(column: Column) -> Iterator[str]:
    values = column.numbers[:: len(column) // _LOOKED_AT + 1]
    if len(values := values[~np.isnan(values)]) < _FEWEST_ROWS:
        return
    name, low, high = column.name, values.min(), values.max()
    whole = (values == values.round()).all()
    if in_epoch_range(low, high) and (whole or is_sorted(values)):
        yield (
            f"column {name!r} is a feature, but may be times since 1970. If so, set time_column "
            "or list it in ignore; if not, list it in numeric"
        )
    elif whole and _only_rises(words(name), values):
        yield (
            f"column {name!r} is a feature, but only rises, so later rows may be flagged for "
            "being later. If it is a date or a count of rows, list it in ignore; if not, in numeric"
        )
    for extreme in {low, high} if low < high else ():
        if _is_sentinel(extreme, values):
            yield (
                f"column {name!r} is {extreme:.0f} in {(values == extreme).mean():.0%} of its "
                f"cells, far from the rest. If that means no value, set na_values to {extreme:.0f}"
            )


def _only_rises(name: str, values: Floats) -> bool:
    steps = np.diff(values)
    calendar = re.search(r"\b(year|yr|month|week|day|date)\b", name)
    return bool((steps >= 0).all() and (steps > 0).sum() >= (1 if calendar else _FEWEST_ROWS))


def _is_sentinel(extreme: float, values: Floats) -> bool:
    others = values[values != extreme]
    if len(values) - len(others) < max(_SENTINEL_ROWS, _SENTINEL_SHARE * len(values)):
        return False
    if extreme == 0 or extreme % 1 or len(np.unique(others)) < _SENTINEL_ROWS:
        return False
    quartiles, gap = np.quantile(others, [0.25, 0.75]), abs(others - extreme).min()
    lone_negative = extreme < 0 <= others.min() and gap > 1
    return bool(lone_negative or gap > max(_SENTINEL_GAP * np.ptp(quartiles), 1))
