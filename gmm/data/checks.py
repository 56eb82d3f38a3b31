"""Warnings about suspect features, each with the option that settles the matter."""

import re
from collections.abc import Iterator

import numpy as np

from gmm.arrays import Array, Floats
from gmm.data.cells import to_flag
from gmm.data.roles import Role, in_epoch_range, is_sorted, words
from gmm.data.table import Column

_SAMPLE_ROWS = 4096  # evenly spaced; enough to see a value in 1% of the cells
_FEWEST_ROWS = 10  # fewer rise by chance
_SENTINEL_SHARE, _SENTINEL_ROWS = 0.01, 5  # a rarer value is an outlier, which training handles
_SENTINEL_GAP = 3  # from the nearest other value, in interquartile ranges of the others
_LABEL_NAME = re.compile(
    r"y|.*\b(label(s|l?ed)?|target|class|truth)"
    r"|.*\b(is)?(fraud\w*|anomal\w+|outlier|attack|malicious|abnormal|failure|defect\w*)\b.*"
)


def role_warnings(column: Column, role: str) -> Iterator[str]:
    begin, name = f"column {column.name!r} is a feature, but", words(column.name)
    if _LABEL_NAME.fullmatch(name) and _is_flag(column):
        yield f"{begin} looks like a label. If it marks known anomalies, set label_column"
    if role != Role.NUMBER or len(values := _sample(column.numbers)) < _FEWEST_ROWS:
        return
    whole = (values == values.round()).all()
    if in_epoch_range(values.min(), values.max()) and (whole or is_sorted(values)):
        yield (
            f"{begin} may be times since 1970. If so, set time_column, or leave it out with "
            "ignore; if not, list it in numeric"
        )
    elif whole and _only_rises(name, values):
        yield (
            f"{begin} only rises, so later rows may be flagged for being later. If it is a date "
            "or counts rows, leave it out with ignore; if not, list it in numeric"
        )


def sentinel_warnings(name: str, numbers: Array) -> Iterator[str]:
    values = _sample(numbers)
    for extreme in sorted({values.min(), values.max()}) if len(values) >= _FEWEST_ROWS else ():
        if _is_sentinel(extreme, values):
            yield (
                f"column {name!r} is {extreme:.0f} in {(values == extreme).mean():.0%} of its "
                f"cells, far from the rest. If that means no value, set na_values to {extreme:.0f}"
            )


def _sample(numbers: Array) -> Floats:
    values = numbers[:: len(numbers) // _SAMPLE_ROWS + 1].astype(np.float64)
    return values[np.isfinite(values)]


def _is_flag(column: Column) -> bool:
    try:
        return len(set(map(to_flag, column.distinct[0].take(slice(_FEWEST_ROWS)).values()))) == 2
    except ValueError:
        return False


def _only_rises(name: str, values: Floats) -> bool:
    steps = np.diff(values)
    calendar = re.search(r"\b(year|yr|month|week|day|date)\b", name)
    return bool((steps >= 0).all() and (steps > 0).sum() >= (1 if calendar else _FEWEST_ROWS))


def _is_sentinel(extreme: float, values: Floats) -> bool:
    if extreme == 0 or extreme % 1:
        return False
    others = values[values != extreme]
    rare = len(values) - len(others) < max(_SENTINEL_ROWS, _SENTINEL_SHARE * len(values))
    if rare or len(np.unique(others)) < _SENTINEL_ROWS:  # a few values are a scale, with no far end
        return False
    quartiles, gap = np.quantile(others, [0.25, 0.75]), abs(others - extreme).min()
    spread = np.ptp(np.quantile(others, [0.025, 0.975])) / 4  # which a lopsided column still has
    lone_negative = extreme < 0 <= others.min() and gap > 1
    return bool(lone_negative or gap > _SENTINEL_GAP * max(np.ptp(quartiles), spread, 1))
