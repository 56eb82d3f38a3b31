"""A detector's views of complete rows, in one call, since a call costs more than a row does."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from gmm.arrays import Floats, Integers
from gmm.kernels import dense
from gmm.kernels.jit import entry, floats, inner, integers, leaf
from gmm.kernels.layout import LIMIT, PACKED, TILE, Packed, padded, scratch
from gmm.kernels.passes import ROWS, find_levels
from gmm.kernels.pointwise import log_p_values
from gmm.kernels.simd import NARROW, WIDE, store, zeros

MIXTURE, LIMITS, FINE, COARSE = range(4)
PAST_A_LIMIT = 100.0  # the surprise of such a row; that of any other is 0


class PackedViews(NamedTuple):
    ensembles: tuple[Packed, Packed]  # each with all its members' components side by side
    members: Integers  # where each member's start: (ensembles, most members + 1), padded with 0
    limits: Floats  # lines of (column, side, limit)
    curves: Floats  # the views' tables for `log_p_values`, one after another
    knots: Integers  # where each table starts, and the last ends


PACKED_VIEWS = types.NamedTuple(
    [types.UniTuple(PACKED, 2), types.Array(types.int64, 2, "C"), floats(2), floats(2), integers()],
    PackedViews,
)


@inner
def group(responsibilities: Floats, components: Integers) -> Integers:
    """Write each row's likeliest component. Returns the order that sorts the rows by it."""
    places = np.zeros(responsibilities.shape[1] + 1, np.int64)
    for row in range(len(components)):
        best, top = 0, responsibilities[row, 0]
        for k in range(1, responsibilities.shape[1]):
            best += (k - best) * (responsibilities[row, k] > top)
            top = max(top, responsibilities[row, k])
        components[row] = best
        places[best + 1] += 1
    for k in range(1, len(places)):
        places[k] += places[k - 1]
    order = np.empty(len(components), np.int64)
    for row in range(len(order)):
        order[places[components[row]]] = row
        places[components[row]] += 1
    return order


@leaf
def score_ensemble(
    values: Floats, levels: Integers, at: Integers, model: Packed, starts: Integers, room: Floats
) -> None:
    """room[-1] = the mean over the members of minus the largest log joint density of the rows `at`.

    That does not depend on their order, but is found the sooner the more alike neighbours are.
    """
    n, n_components, last = len(at), len(model.means), len(room) - 1
    for k in range(n_components):
        for t in range(0, padded(n, WIDE), NARROW):
            store(room, (k, t), zeros() + model.offsets[k])
        for i in range(levels.shape[1]):
            for t in range(n):
                room[k, t] += model.log_levels[levels[at[t], i], k]
    for t in range(padded(n, WIDE)):
        room[last, t] = 0.0
    n_members = 0
    while starts[n_members] < n_components:
        own = starts[n_members], starts[n_members + 1]
        if n > NARROW:
            dense.add_best_log_joint(values, n, own, model, room)
        else:
            dense.add_best_log_joint_of_few(values, n, own, model, room)
        n_members += 1
    for t in range(n):
        room[last, t] /= -n_members


@inner
def smallest(surprises: Floats, curves: Floats, knots: Integers, out: Floats) -> None:
    """1 / √p for each row's smallest p-value; without curves, the mixture's surprise."""
    log_p = np.empty(len(out))
    for row in range(len(out)):
        out[row] = math.inf if len(curves) else surprises[MIXTURE, row]
    for view in range(len(knots) - 1):
        log_p_values(surprises[view], curves[knots[view] : knots[view + 1]], log_p)
        for row in range(len(out)):
            out[row] = min(out[row], log_p[row])
    for row in range(len(out) if len(curves) else 0):
        out[row] = math.exp(-out[row] / 2)


@entry(floats(2), floats(2), integers(), floats(1))
def join(surprises: Floats, curves: Floats, knots: Integers, out: Floats) -> None:
    smallest(surprises, curves, knots, out)


@entry(ROWS, ROWS, floats(1), floats(2), PACKED_VIEWS, integers(), floats(2))
def score(
    given: Floats,
    rows: Floats,
    log_density: Floats,
    responsibilities: Floats,
    views: PackedViews,
    components: Integers,
    surprises: Floats,
) -> None:
    """From the mixture's scores: the likeliest components, each view's surprise, and the join."""
    order = group(responsibilities, components)
    for row in range(len(rows)):
        surprises[MIXTURE, row], surprises[LIMITS, row] = -log_density[row], 0.0
    for i in range(len(views.limits)):
        column, side, limit = int(views.limits[i, 0]), views.limits[i, 1], views.limits[i, 2]
        for row in range(len(rows)):
            if side * given[row, column] > side * limit:
                surprises[LIMITS, row] = PAST_A_LIMIT
    (fine, coarse), columns = views.ensembles, views.ensembles[0].columns
    d, levels = fine.means.shape[1], find_levels(rows, columns, fine.means.shape[1])
    memory = scratch(d + max(len(fine.means), len(coarse.means)) + 1, len(rows))
    values, room = memory[:d], memory[d:]
    for start in range(0, len(rows) if len(views.members) else 0, TILE):
        at = order[start : start + TILE]
        for t in range(padded(len(at), WIDE)):
            row = at[min(t, len(at) - 1)]  # idle lanes must not keep the others going
            for j in range(d):
                values[j, t] = min(max(rows[row, columns[j]], -LIMIT), LIMIT)
        for i in range(len(views.members)):
            score_ensemble(values, levels, at, views.ensembles[i], views.members[i], room)
            for t in range(len(at)):
                surprises[FINE + i, at[t]] = room[-1, t]
    smallest(surprises, views.curves, views.knots, surprises[-1])
