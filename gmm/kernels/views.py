"""Score rows under many small mixtures in one call, since a call costs more than a row does."""

import math

from numba import types

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import entry, floats, integers
from gmm.kernels.layout import TILE, Packed, new_tile
from gmm.kernels.passes import ROWS, expect
from gmm.kernels.pointwise import p_value

TABLE = types.Array(types.int64, 2, "C")


@entry(ROWS, integers(), TABLE, floats(1), floats(2))
def add_log_densities(
    rows: Floats, columns: Integers, members: Integers, numbers: Floats, out: Floats
) -> None:
    """Add each member's share of its view's mean log-density to `out`, (views, n).

    A line of `members` is a view, its number of members, and the shapes (K, d, whitener lines,
    levels) of the member's `Packed` arrays, which follow each other in `numbers`. No cell may be
    missing.
    """
    a = 0
    for view, size, k, d, lines, levels in members:
        b = a + k * d
        c = b + k * lines * d
        end = c + k + levels * k
        model = Packed(
            columns,
            numbers[a:b].reshape(k, d),
            numbers[b:c].reshape(k, lines, d),
            numbers[c : c + k],
            numbers[c + k : end].reshape(levels, k),
            numbers[:0].reshape(0, 0, 0),
        )
        tile, a = new_tile(model, len(rows)), end
        for start in range(0, len(rows), TILE):
            part = rows[start : start + TILE]
            expect(part, model, tile)
            for t in range(len(part)):
                out[view, start + t] += tile.joint[k, t] / size


@entry(ROWS, floats(2), floats(1))
def mark_outside(rows: Floats, bounds: Floats, out: Floats) -> None:
    """`bounds` has lines of (column, side, limit, mark); a row past a limit takes its mark."""
    for i in range(len(bounds)):
        column, side, limit, mark = int(bounds[i, 0]), bounds[i, 1], bounds[i, 2], bounds[i, 3]
        for row in range(len(rows)):
            if side * rows[row, column] > side * limit:
                out[row] = mark


@entry(floats(2), floats(2), integers(), floats(1), types.float64, floats(1))
def join(
    levels: Floats, curves: Floats, starts: Integers, shares: Floats, slack: float, out: Floats
) -> None:
    """Minus the root of the largest share / p over the views, whose curves follow each other."""
    out.fill(0.0)
    for view in range(len(levels)):
        curve = curves[starts[view] : starts[view + 1]]
        for row in range(len(out)):
            p = p_value(-levels[view, row], curve)
            out[row] = max(out[row], shares[view] / max(p - slack, p / 2))
    for row in range(len(out)):
        out[row] = -math.sqrt(out[row])
