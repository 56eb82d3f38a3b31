"""P-values: a row's surprise, ranked among those of rows that their models had not seen."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import scipy
from pydantic import Field

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.data.units import worth
from gmm.detection.marginals import Marginals
from gmm.errors import OptionError
from gmm.kernels import pointwise
from gmm.model.mixture import Mixture

_KNOTS = 256  # at most, for complete rows; a quarter of that for each number of gaps
_MISSING_SHARES = (0.15, 0.3, 0.5, 0.8)
_MOST_GAPS = 48  # rows with more use the curve for this many; a row costs its gaps cubed
_ROWS_WITH_GAPS = 16_384
_NO_SHARES = np.empty((0, 0))


@dataclass(frozen=True)
class Curve:
    """The p-value as a function of surprise (minus log-density), for rows with `n_missing` gaps."""

    n_missing: Annotated[int, Field(ge=0, le=10**6)]
    surprises: list[Annotated[float, Field(ge=-1e301, le=1e301)]]  # rising
    log_p: list[Annotated[float, Field(ge=-100, le=0)]]  # falling
    tail_scale: Annotated[float, Field(ge=1, le=1e301)]

    def __post_init__(self) -> None:
        if not 0 < len(self.surprises) == len(self.log_p):
            raise OptionError("a calibration curve needs one p-value for each of its surprises")
        if (np.diff(self.surprises) <= 0).any() or (np.diff(self.log_p) > 0).any():
            raise OptionError("along a calibration curve, p must fall as the surprise rises")

    @classmethod
    def of(cls, n_missing: int, samples: Sequence[Floats], weights: Floats, n_units: float) -> Self:
        """From samples of the same rows' log-densities; each p is the largest that one gives.

        A new row exceeds the i-th largest of n surprises with probability i / (n + 1).
        """
        surprises, index = np.unique(-np.array(samples), return_inverse=True)
        masses = [np.bincount(each, weights, len(surprises)) for each in index]
        ranks = np.cumsum(np.fliplr(masses), axis=1).max(axis=0)[::-1] * (n_units / weights.sum())
        steps = np.diff(ranks, append=0) < 0
        surprises, ranks = surprises[steps], ranks[steps]
        ranks = np.maximum(ranks, 0.9 + 0.1 * ranks)  # part of one group is still one unit
        # An exponential tail through the top few; the median keeps one wild row from setting it.
        top = surprises[ranks <= max(5, min(30, n_units / 5))][::-1]
        spacings = -np.diff(top) * np.arange(1, len(top))
        scale = max(1.0, min(spacings.mean(), 3 * np.median(spacings))) if len(spacings) else 1.0
        if ranks[-1] > 1.5:  # the largest is tied, and anything clearly past it is unheard of
            beyond = surprises[-1] + max(scale / 2, 1e-9 * abs(surprises[-1]))
            surprises, ranks = np.append(surprises, beyond), np.append(ranks, 1)
        size = _KNOTS // 8 if n_missing else _KNOTS // 2
        wanted = np.append(np.geomspace(ranks[-1], ranks[0], size), np.linspace(1, ranks[0], size))
        kept = np.unique(np.searchsorted(-ranks, -wanted).clip(max=len(ranks) - 1))
        log_p = np.log(np.minimum(ranks[kept] / (n_units + 1), 1))
        return cls(n_missing, surprises[kept].tolist(), log_p.tolist(), float(scale))

    def p_values(self, log_density: Floats) -> Floats:
        return self.judge(log_density, _NO_SHARES, 0.0)[1]

    def judge(
        self, log_density: Floats, shares: Floats, rate: float
    ) -> tuple[Integers, Floats, Flags]:
        """Each row's likeliest component, its p-value, and whether that is at most `rate`."""
        n = len(log_density)
        results = np.empty(len(shares), np.int64), np.empty(n), np.empty(n, np.bool_)
        pointwise.judge(log_density, shares, self._table, rate, *results)
        return results

    def threshold(self, rate: float) -> float:
        """The log-density at which the p-value is `rate`: the inverse of `pointwise.p_value`."""
        beyond = self.log_p[-1] - np.log(rate)
        if beyond <= 0:
            return -float(np.interp(-np.log(rate), -np.array(self.log_p), self.surprises))
        excess = 2 * np.expm1(min(75 * np.expm1(beyond / 150), 690))
        return -min(self.surprises[-1] + self.tail_scale * float(excess), 1e301)

    @functools.cached_property
    def _table(self) -> Floats:
        return np.column_stack([[*self.surprises, self.tail_scale], [*self.log_p, 0.0]])


@dataclass(frozen=True)
class Calibration:
    n_units: Annotated[
        float, Field(gt=0, le=1e15)
    ]  # how many independent rows or groups it is worth
    curves: list[Curve]  # complete rows first
    rows_per_unit: Annotated[float, Field(gt=0, le=1e15)]  # above 1 for groups and copies

    def __post_init__(self) -> None:
        counts = [curve.n_missing for curve in self.curves]
        if counts[:1] != [0] or counts != sorted(set(counts)):
            raise OptionError(
                "calibration curves must start with complete rows and rise from there"
            )

    @classmethod
    def of(
        cls,
        final: Mixture,
        held_out: Sequence[tuple[Mixture, Rows]],
        units: Integers,
        rng: np.random.Generator,
    ) -> Self:
        """From mixtures like `final`, each with rows that it has not seen; `units` labels them.

        They may have ended at other optima, but new rows will fit `final` no better than its own
        rows do, so those bound the p-values from below.
        """
        rows = Rows.concatenate([rows for _, rows in held_out])
        fold = np.repeat(range(len(held_out)), [len(rows) for _, rows in held_out])
        weights, gaps = rows.frequencies, np.isnan(rows.values).sum(axis=1)
        seen, unseen = Marginals(final), [Marginals(mixture) for mixture, _ in held_out]

        def curve(n_missing: int) -> Curve:
            # Where too few rows have so few gaps, those with the fewest stand in.
            enough = np.partition(gaps, at := min(300, len(gaps) // 2), axis=None)[at]
            used = np.flatnonzero(gaps <= max(n_missing, enough))
            if n_missing and len(used) > _ROWS_WITH_GAPS:
                used = np.sort(rng.choice(used, _ROWS_WITH_GAPS, replace=False))
            values = _masked(rows.values[used], n_missing, rng)
            levels = [each.comparable(values[fold[used] == f]) for f, each in enumerate(unseen)]
            samples = [np.concatenate(levels), seen.comparable(values)]
            return Curve.of(n_missing, samples, weights[used], worth(units[used], weights[used]))

        width = final.n_columns
        counts = {min(round(share * width), width - 1, _MOST_GAPS) for share in _MISSING_SHARES}
        curves = [curve(n_missing) for n_missing in sorted({0, min(1, width - 1), *counts})]
        n_units = worth(units, weights)
        return cls(n_units, curves, worth(np.arange(len(rows)), weights) / n_units)

    def p_values(self, log_density: Floats, n_missing: Integers) -> Floats:
        """For comparable log-densities; between two curves' numbers of gaps, log p is blended."""
        counts = [curve.n_missing for curve in self.curves]
        position = np.interp(n_missing, counts, range(len(counts)))
        result = np.ones(len(log_density))
        for i in range(int(position.min()), int(np.ceil(position.max())) + 1):
            near = np.flatnonzero(abs(position - i) < 1)
            result[near] *= self.curves[i].p_values(log_density[near]) ** (
                1 - abs(position[near] - i)
            )
        return result

    def interval(self, rate: float) -> tuple[float, float]:
        """Where the true false-alarm rate lies, with 95% confidence."""
        rank = rate * (self.n_units + 1)
        low = scipy.special.betaincinv(rank, self.n_units + 1 - rank, 0.025)
        rank = max(rank, 1)  # past the last row, only the tail's assumed shape says more
        return float(low), max(
            rate, float(scipy.special.betaincinv(rank, self.n_units + 1 - rank, 0.975))
        )


def _masked(values: Floats, n_missing: int, rng: np.random.Generator) -> Floats:
    """The rows with random cells removed until each has at least `n_missing` gaps."""
    if not n_missing:
        return values
    order = np.where(np.isnan(values), -1, rng.random(values.shape))
    return np.where(order <= np.sort(order, axis=1)[:, n_missing - 1, None], np.nan, values)
