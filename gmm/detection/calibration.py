"""P-values: a row's surprise, ranked among those of rows that their models had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import scipy
from pydantic import Field

from gmm.arrays import Floats, Integers
from gmm.data.caching import cached_property
from gmm.errors import OptionError
from gmm.kernels import pointwise

KNOTS = 256  # at most, in the curve that decides a complete row's flag
FEW_KNOTS = 64  # in any other
_TAIL_RANKS = 5, 30  # the fewest and the most top surprises through which the tail is drawn

Size = Annotated[float, Field(ge=1e-6, le=1e15)]


@dataclass(frozen=True)
class Curve:
    """The p-value as a function of surprise, for rows with `n_missing` missing cells.

    A surprise is any number that is higher for odder rows, such as minus the log-density.
    """

    n_missing: Annotated[int, Field(ge=0, le=10**6)]
    surprises: list[Annotated[float, Field(ge=-1e301, le=1e301)]]  # rising
    log_p: list[Annotated[float, Field(ge=-100, le=0)]]  # falling
    tail_scale: Annotated[float, Field(ge=1, le=1e301)]
    # In a time series a row is part of a block, and the rest of that block is added to its rank.
    rest: Annotated[float, Field(ge=0, le=1)] = 0.0

    def __post_init__(self) -> None:
        if not 0 < len(self.surprises) == len(self.log_p):
            raise OptionError("a calibration curve needs one p-value for each of its surprises")
        if (np.diff(self.surprises) <= 0).any() or (np.diff(self.log_p) > 0).any():
            raise OptionError("along a calibration curve, p must fall as the surprise rises")

    @classmethod
    def of(
        cls,
        n_missing: int,
        samples: Sequence[Floats],
        weights: Floats,
        n_units: float,
        knots: int = FEW_KNOTS,
        rest: float = 0.0,
    ) -> Self:
        """From samples of the same rows' surprises; each p is the largest that one gives.

        A new row exceeds the i-th largest of n surprises with probability i / (n + 1).
        """
        surprises, index = np.unique(np.array(samples), return_inverse=True)
        masses = [np.bincount(each, weights, len(surprises)) for each in index]
        ranks = np.cumsum(np.fliplr(masses), axis=1).max(axis=0)[::-1] * (n_units / weights.sum())
        steps = np.diff(ranks, append=0) < 0
        surprises, ranks = surprises[steps], ranks[steps]
        ranks = (ranks + rest).clip(max=n_units)
        ranks = np.maximum(ranks, 0.9 + 0.1 * ranks)  # part of one group is still one unit
        scale = _tail_scale(surprises[ranks <= np.clip(n_units / 5, *_TAIL_RANKS)][::-1])
        if ranks[-1] > 1.5:  # the largest is tied, and anything clearly past it is unheard of
            beyond = surprises[-1] + max(scale / 2, 1e-9 * abs(surprises[-1]))
            surprises, ranks = np.append(surprises, beyond), np.append(ranks, 1)
        # Half of the knots are even in p, and half in log p.
        size = knots // 2
        wanted = np.append(np.geomspace(ranks[-1], ranks[0], size), np.linspace(1, ranks[0], size))
        kept = np.unique(np.searchsorted(-ranks, -wanted).clip(max=len(ranks) - 1))
        log_p = np.log(np.minimum(ranks[kept] / (n_units + 1), 1))
        return cls(n_missing, surprises[kept].tolist(), log_p.tolist(), scale, rest)

    def p_values(self, surprises: Floats) -> Floats:
        result = np.empty(len(surprises))
        pointwise.p_values(surprises, self.table, result)
        return result

    def threshold(self, rate: float) -> float:
        """The surprise at which the p-value is `rate`: the inverse of `p_values`."""
        beyond = self.log_p[-1] - np.log(rate)
        if beyond <= 0:
            return float(np.interp(-np.log(rate), -np.array(self.log_p), self.surprises))
        fall = pointwise.FLATTENING * np.expm1(beyond / pointwise.FLATTENING)
        excess = 2 * np.expm1(min(fall / 2, 690))
        return min(self.surprises[-1] + self.tail_scale * float(excess), 1e301)

    @cached_property
    def table(self) -> Floats:
        return np.column_stack([[*self.surprises, self.tail_scale], [*self.log_p, 0.0]])


@dataclass(frozen=True)
class Calibration:
    n_units: Size  # the effective sample size
    curves: list[Curve]  # complete rows first
    rows_per_unit: Size  # above 1 for groups, copies and blocks of time

    def __post_init__(self) -> None:
        counts = [curve.n_missing for curve in self.curves]
        if counts[:1] != [0] or counts != sorted(set(counts)):
            raise OptionError(
                "calibration curves must start with complete rows and rise from there"
            )

    def p_values(self, surprises: Floats, n_missing: Integers | None) -> Floats:
        """Between two curves' numbers of missing cells, log p is interpolated."""
        if n_missing is None:
            return self.curves[0].p_values(surprises)
        counts = [curve.n_missing for curve in self.curves]
        position = np.interp(n_missing, counts, range(len(counts)))
        result = np.ones(len(surprises))
        for i in range(int(position.min()), int(np.ceil(position.max())) + 1):
            near = np.flatnonzero(abs(position - i) < 1)
            result[near] *= self.curves[i].p_values(surprises[near]) ** (
                1 - abs(position[near] - i)
            )
        return result

    def of_joined(self) -> Self:
        """For surprises that are p-values to the power -½: past the last, p falls as those do."""
        curves = [replace(x, tail_scale=max(x.surprises[-1] / 2, 1)) for x in self.curves]
        return replace(self, curves=curves)

    def interval(self, rate: float) -> tuple[float, float]:
        """Where the true false-alarm rate lies, with 95% confidence."""
        # Where rows are dependent, their size is an estimate, and may be half as much.
        n = self.n_units * (1 + 1 / max(self.rows_per_unit, 1)) / 2 + 1
        low = scipy.special.betaincinv(rate * n, n - rate * n, 0.025)
        rank = max(rate * n, 1)  # past the last row, only the tail's assumed shape says more
        return float(low), max(rate, float(scipy.special.betaincinv(rank, n - rank, 0.975)))


def _tail_scale(top: Floats) -> float:
    """That of an exponential through these falling surprises, which no single wild one sets."""
    spacings = -np.diff(top) * np.arange(1, len(top))
    return max(1.0, float(min(spacings.mean(), 3 * np.median(spacings)))) if len(spacings) else 1.0
