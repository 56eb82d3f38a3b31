"""Stage 3: ways of looking at a row, of which the one with the smallest p-value decides.

The *fine* view asks whether any training row is like this one: by the mixture, by many small
components, and by the limits at which values pile up. The *coarse* view asks whether the main mass
of them is, so that a group of anomalies in training does not become normal.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gmm import threads
from gmm.arrays import Flags, Floats, Integers
from gmm.data.schema import Schema
from gmm.detection.calibration import Curve
from gmm.detection.ensembles import Ensemble
from gmm.detection.marginals import Marginals
from gmm.detection.options import Direction
from gmm.detection.summaries import is_atom
from gmm.errors import OptionError
from gmm.kernels import views as kernels
from gmm.model.mixture import Mixture

MIXTURE, LIMITS, FINE, COARSE = range(4)
# Each one's part of the false alarms, as in a weighted Bonferroni test. The mixture is there for
# detail that blurring hides, which is rare but unmistakable. So is a value past a limit.
SHARES = np.array([0.07, 0.1, 0.38, 0.55])
_PAST_A_LIMIT = -100.0  # the level of such a row; that of any other is 0
_HARMLESS = 1e100  # the level of a row with no cell on a side that matters
_STRAYS = 0.002  # the share of training rows that may lie past a limit
_SIDES = {"both": 0.0, "up": 1.0, "down": -1.0}
_NO_LIMITS = np.empty((0, 4))

Evaluated = tuple[Floats, Floats, int]  # as `Mixture.evaluate` returns


@dataclass(frozen=True, eq=False)
class Views:
    """With no `ensembles`, the mixture's density is the only view."""

    mixture: Mixture
    sides: Floats  # by column: 1 if only a rise matters, -1 if only a fall, else 0
    ensembles: Sequence[Ensemble] = ()  # the fine and the coarse one
    limits: Floats = field(default_factory=lambda: np.empty((2, 0)))  # see `find_limits`
    curves: Sequence[Curve] = ()  # each view's p-values

    @property
    def by_density(self) -> bool:
        """Whether a complete row's level is its log-density."""
        return not self.ensembles and not self._directed

    def level(self, given: Floats, values: Floats, evaluated: Evaluated | None = None) -> Floats:
        """One number a row, lower for odder rows. `values` is what the baseline left of `given`."""
        if evaluated and not evaluated[2] and self.by_density:
            return evaluated[0]
        return self.join(self.levels(given, values, evaluated))

    def levels(self, given: Floats, values: Floats, evaluated: Evaluated | None = None) -> Floats:
        """Each view's level, (views, n)."""
        log_density, shares, n_missing = evaluated or self.mixture.evaluate(values)
        levels = np.zeros((len(SHARES) if self.ensembles else 1, len(values)))
        levels[MIXTURE] = log_density
        if self._directed:
            values = np.where(self.harmless(values, shares), np.nan, values)
        if n_missing or self._directed:
            gaps = np.isnan(values).sum(axis=1)
            at, values = np.flatnonzero(gaps), values.copy()
            levels[MIXTURE, at], values[at] = self._marginals.completed(values[at])
            levels[FINE:] -= gaps / 2  # what a drawn cell loses to its likeliest value
        if self.ensembles:
            kernels.mark_outside(given, self._limits, levels[LIMITS])
            self._add_members(values, levels)
        if n_missing or self._directed:
            levels[:, gaps == values.shape[1]] = _HARMLESS
        return levels

    def join(self, levels: Floats, slack: float = 0.0) -> Floats:
        """The level of the views together. `slack` is taken off each p-value."""
        if not self.ensembles:
            return np.asarray(levels[MIXTURE])
        joined = np.empty(levels.shape[1])
        kernels.join(levels, *self._curves, SHARES, slack, joined)
        return joined

    def harmless(self, values: Floats, shares: Floats) -> Flags:
        """The cells that leave their components' mean on a side that does not matter."""
        expected = np.zeros(values.shape)
        expected[:, self.mixture.numeric] = shares @ self.mixture.means
        harmless: Flags = (self.sides != 0) & (self.sides * (values - expected) <= 0)
        return harmless

    def outside(self, given: Floats) -> Flags:
        """The cells past a limit."""
        outside = np.zeros((len(given), len(self.sides)), bool)
        for column, side, limit, _ in self._limits:
            outside[:, int(column)] |= side * given[:, int(column)] > side * limit
        return outside

    def limits_after(self, given: Floats, shares: Floats) -> Floats:
        """The limits that still hold once these rows have their `shares` of all the weight."""
        cells, (low, high) = given[:, : len(self.sides)], self.limits
        broken = np.array([shares @ (cells < low), shares @ (cells > high)]) > _STRAYS
        return np.where(broken, [[-np.inf], [np.inf]], self.limits)

    def _add_members(self, values: Floats, levels: Floats) -> None:
        size = self.ensembles[0].members[0].block_size
        if len(values) <= size:
            kernels.add_log_densities(values, *self._members, levels)
            return

        def work(at: slice) -> Floats:
            part = levels[:, at].copy()
            kernels.add_log_densities(values[at], *self._members, part)
            return part

        levels[:] = np.hstack(list(threads.map_blocks(work, len(values), size)))

    @functools.cached_property
    def _directed(self) -> bool:
        return bool(self.sides.any())

    @functools.cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self.mixture)

    @functools.cached_property
    def _members(self) -> tuple[Integers, Integers, Floats]:
        shapes, numbers = [], list[Floats]()
        for view, ensemble in enumerate(self.ensembles, FINE):
            for member in ensemble.counted:
                _, means, whiteners, offsets, log_levels, _ = member.packed
                size = len(ensemble.members)
                shapes.append((view, size, *means.shape, whiteners.shape[1], len(log_levels)))
                numbers += [x.ravel() for x in (means, whiteners, offsets, log_levels)]
        return self.mixture.packed.columns, np.array(shapes, np.int64), np.concatenate(numbers)

    @functools.cached_property
    def _limits(self) -> Floats:
        lines = [
            (j, side, limit + side * 1e-6 * abs(limit), _PAST_A_LIMIT)  # float32 is forgiven
            for side, limits in zip((-1, 1), self.limits.tolist(), strict=True)
            for j, limit in enumerate(limits)
            if np.isfinite(limit) and self.sides[j] != -side
        ]
        return np.array(lines, np.float64) if lines else _NO_LIMITS

    @functools.cached_property
    def _curves(self) -> tuple[Floats, Integers]:
        tables = [curve.table for curve in self.curves]
        return np.vstack(tables), np.cumsum([0, *map(len, tables)], dtype=np.int64)


def find_limits(given: Floats, weights: Floats, numeric: Integers, width: int) -> Floats:
    """Each column's floor and ceiling, (2, width): an end at which values pile up, or infinity."""
    limits, cells = np.repeat([[-np.inf], [np.inf]], width, axis=1), given[:, numeric]
    n_seen, ordered = (~np.isnan(cells)).sum(axis=0), np.sort(cells, axis=0)
    strays = (_STRAYS * n_seen).astype(int)
    for side, at in enumerate((strays, n_seen - 1 - strays)):
        ends = ordered[at, range(len(numeric))]
        piled = is_atom(weights @ (cells == ends), weights.sum())
        limits[side, numeric[piled]] = ends[piled]
    return limits


def find_sides(schema: Schema, direction: Direction | Mapping[str, Direction]) -> Floats:
    numeric = [name for name in schema.features if name not in schema.levels]
    by_name = dict.fromkeys(numeric, direction) if isinstance(direction, str) else direction
    if strangers := set(by_name) - set(numeric):
        raise OptionError(f"direction names {min(strangers)!r}, which is not a numeric feature")
    return np.array([_SIDES[by_name.get(name, "both")] for name in schema.features])
