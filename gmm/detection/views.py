"""Stage 3: ways of looking at a row, of which the one with the smallest p-value decides.

The *fine* view asks whether any training row is like this one: by the mixture, by many small
components, and by the limits at which values pile up. The *coarse* view asks whether the main mass
of them is, so that a group of anomalies in training does not become normal.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gmm import threads
from gmm.arrays import Flags, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema
from gmm.detection.calibration import Curve
from gmm.detection.ensembles import Ensemble
from gmm.detection.marginals import Marginals
from gmm.detection.options import Direction
from gmm.detection.summaries import is_atom
from gmm.errors import OptionError
from gmm.kernels import views as kernels
from gmm.kernels.marginals import count_missing
from gmm.kernels.views import FINE, PackedViews
from gmm.model.mixture import Mixture

# The views' relative weights in a Bonferroni test. The mixture is there for detail that blurring
# hides, which is rare but unmistakable. So is a value past a limit.
WEIGHTS = np.array([0.07, 0.1, 0.38, 0.55])
_HARMLESS = -1e100  # the surprise of a row with no cell on a side that matters
_STRAYS = 0.002  # the share of training rows that may lie past a limit
_NO_COUNTS = np.empty(0, np.int64)
_SIDES = {"both": 0.0, "up": 1.0, "down": -1.0}


class ViewScores(NamedTuple):
    surprises: Floats  # (views + 1, n): each view's, and last that of all together
    log_density: Floats  # this and the rest are the mixture's
    responsibilities: Floats
    component: Integers
    n_missing: Integers | None  # by row; None if no cell is missing


@dataclass(frozen=True, eq=False)
class Views:
    """With no `ensembles`, the mixture's density is the only view."""

    mixture: Mixture
    sides: Floats  # by column: 1 if only a rise matters, -1 if only a fall, else 0
    ensembles: Sequence[Ensemble] = ()  # the fine and the coarse one
    limits: Floats = field(default_factory=lambda: np.empty((2, 0)))  # see `find_limits`
    curves: Sequence[Curve] = ()  # each view's p-values

    @cached_property
    def n_views(self) -> int:
        return len(WEIGHTS) if self.ensembles else 1

    @property
    def by_density(self) -> bool:
        """Whether a complete row's surprise is minus its log-density."""
        return not self.ensembles and not self._directed

    def score(self, given: Floats, values: Floats) -> ViewScores:
        """What every view makes of the rows. `values` is what the baseline left of `given`."""
        if (missing := _missing_by_row(values)) is None:
            log_density, responsibilities, _ = self.mixture.evaluate(values)
            equivalent, filled, hidden = log_density, values, None
        else:
            scores, hidden = self._marginals.evaluate(values, missing), missing
            log_density, responsibilities, equivalent, filled = scores
        if self._directed:
            values = np.where(self.harmless(values, responsibilities), np.nan, values)
            hidden = np.count_nonzero(np.isnan(values), axis=1)
            equivalent, filled = self._marginals.evaluate(values, hidden)[2:]
        component, surprises = self._score_complete(given, filled, equivalent, responsibilities)
        if hidden is not None:
            surprises[FINE:] += hidden / 2  # what a drawn cell has over its likeliest value
            surprises[:, hidden == values.shape[1]] = _HARMLESS
            kernels.join(surprises, self._packed.curves, self._packed.knots, surprises[-1])
        return ViewScores(surprises, log_density, responsibilities, component, missing)

    def join(self, surprises: Floats, slack: float = 0.0) -> Floats:
        """The surprise of the views together, if `slack` is taken off each p-value."""
        joined = np.empty(surprises.shape[1])
        kernels.join(surprises, *self._weighted_curves(slack), joined)
        return joined

    def harmless(self, values: Floats, responsibilities: Floats) -> Flags:
        """The cells that leave their components' mean on a side that does not matter."""
        if not self._directed:
            return np.zeros(values.shape, bool)
        expected = np.zeros(values.shape)
        expected[:, self.mixture.numeric] = responsibilities @ self.mixture.means
        harmless: Flags = (self.sides != 0) & (self.sides * (values - expected) <= 0)
        return harmless

    def outside(self, given: Floats) -> Flags:
        """The cells past a limit."""
        outside = np.zeros((len(given), len(self.sides)), bool)
        for column, side, limit in self._packed.limits:
            outside[:, int(column)] |= side * given[:, int(column)] > side * limit
        return outside

    def limits_after(self, given: Floats, shares: Floats) -> Floats:
        """The limits that still hold once these rows have their `shares` of all the weight."""
        cells, (low, high) = given[:, : len(self.sides)], self.limits
        broken = np.array([shares @ (cells < low), shares @ (cells > high)]) > _STRAYS
        return np.where(broken, [[-np.inf], [np.inf]], self.limits)

    def _score_complete(
        self, given: Floats, filled: Floats, log_density: Floats, responsibilities: Floats
    ) -> tuple[Integers, Floats]:
        """The likeliest components and the surprises."""
        n, arguments = len(given), (given, filled, log_density, responsibilities)
        if n > self._block_size:
            parts = threads.map_blocks(
                lambda at: self._score_complete(*(x[at] for x in arguments)), n, self._block_size
            )
            components, surprises = map(np.hstack, zip(*parts, strict=True))
        else:
            components, surprises = np.empty(n, np.int64), np.empty((self.n_views + 1, n))
            kernels.score(*arguments, self._packed, components, surprises)
        return components, surprises

    def _weighted_curves(self, slack: float) -> tuple[Floats, Integers]:
        """The curves as the kernels take them, each p-value divided by its view's weight."""
        table = np.vstack([np.empty((0, 2)), *(curve.table for curve in self.curves)])
        sizes, p = [len(curve.table) for curve in self.curves], np.exp(table[:, 1])
        table[:, 1] = np.log(np.maximum(p - slack, p / 2) / WEIGHTS[: len(sizes)].repeat(sizes))
        return table, np.cumsum([0, *sizes], dtype=np.int64)

    @cached_property
    def _directed(self) -> bool:
        return bool(self.sides.any())

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self.mixture)

    @cached_property
    def _block_size(self) -> int:
        return (self.ensembles[0].members[0] if self.ensembles else self.mixture).block_size

    @cached_property
    def _packed(self) -> PackedViews:
        limits = [
            (j, side, limit + side * 1e-6 * abs(limit))  # float32 is forgiven
            for side, limits in zip((-1, 1), self.limits.tolist(), strict=True)
            for j, limit in enumerate(limits)
            if np.isfinite(limit) and self.sides[j] != -side
        ]
        fine, coarse = [x.packed[0] for x in self.ensembles] or [self.mixture.packed] * 2
        starts = itertools.zip_longest(*(x.packed[1] for x in self.ensembles), fillvalue=0)
        members = np.array([*zip(*starts, strict=True)] or np.empty((0, 0)), np.int64)
        return PackedViews(
            (fine, coarse), members, np.reshape(limits, (-1, 3)), *self._weighted_curves(0)
        )


def _missing_by_row(values: Floats) -> Integers | None:
    if not count_missing(values, _NO_COUNTS):
        return None
    count_missing(values, counts := np.empty(len(values), np.int64))
    return counts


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
