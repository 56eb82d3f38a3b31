"""Take out of each cell what its row's context explains."""

import math

import numpy as np
from numba import types

from gmm.arrays import Flags, Floats, Integers
from gmm.kernels.jit import entry, floats, inner, integers
from gmm.kernels.layout import LIMIT
from gmm.kernels.passes import ROWS

SLOT = 900  # seconds; clocks and office hours move in quarters of an hour
DAY = 96  # slots
WEEK = 7 * DAY
PERIODS = {"day": DAY, "workweek": 2 * DAY, "week": WEEK}  # a workweek: weekdays, then weekends
_THURSDAY = 3 * DAY  # the weekday at which the epoch began
_TABLE = types.Array(types.int64, 2, "C")


@inner
def slot_of(seconds: float, period: int) -> int:
    """A local time's slot in a period that starts on Monday at midnight; -1 if it is missing."""
    if period == 1:
        return 0
    if not abs(seconds) < 1e15:
        return -1
    slot = (np.int64(np.floor(seconds / SLOT)) + _THURSDAY) % WEEK
    return int(slot if period == WEEK else slot % DAY + DAY * (period > DAY and slot >= 5 * DAY))


@entry(floats(1, "A"), types.int64, integers())
def find_slots(clock: Floats, period: int, out: Integers) -> None:
    for row in range(len(clock)):
        out[row] = slot_of(clock[row], period)


@inner
def is_code(cell: float, n_codes: int) -> bool:
    return bool(0 <= cell < n_codes and cell == np.floor(cell))


@entry(ROWS, floats(1), types.float64, types.bool_[::1])
def find_pooled(rows: Floats, counts: Floats, least: float, out: Flags) -> int:
    """Mark and count the rows whose last cell is no code of an entity with enough rows."""
    n_pooled = 0
    for row in range(len(rows)):
        code = rows[row, -1]
        out[row] = not is_code(code, len(counts)) or counts[int(code)] < least
        n_pooled += out[row]
    return n_pooled


@entry(ROWS, floats(1, "A"), _TABLE, integers(), floats(1), floats(2), floats(1), floats(3))
def standardize(
    rows: Floats,
    clock: Floats,
    terms: Integers,
    lines: Integers,
    numbers: Floats,
    values: Floats,
    log_jacobian: Floats,
    inverse: Floats,
) -> None:
    """Apply the terms to `values` in turn: a level is subtracted, and a log scale divided out.

    A line of `terms` is: the column; the key's column in `rows`, or -1; the number of keys; where
    their table lines start in `lines`; the period; whether it is a scale; and where its numbers
    start, which are the column's centre, the default and then the table. `inverse`, unless empty,
    starts as (0, 1) and becomes the (shift, factor) that lead back from each cell.
    """
    for column, key, n_keys, first_line, period, is_scale, start in terms:
        centre = numbers[start]
        for row in range(len(rows)):
            line, slot = 0, slot_of(clock[row] if period > 1 else 0.0, period)
            if key >= 0:
                code = rows[row, key]
                line = lines[first_line + int(code)] if is_code(code, n_keys) else -1
            value = numbers[start + (2 + line * period + slot if min(line, slot) >= 0 else 1)]
            shift, factor = value, 1.0
            if is_scale:
                factor = math.exp(value)
                shift = centre - centre * factor
            x = values[row, column]
            if math.isfinite(x):
                x = centre + (x - centre) / factor if is_scale else x - value
                values[row, column] = min(max(x, -LIMIT), LIMIT)
                log_jacobian[row] -= value * is_scale
            if len(inverse):
                inverse[0, row, column] += inverse[1, row, column] * shift
                inverse[1, row, column] *= factor
