"""One column while its baseline is estimated: what is left of it after each term."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gmm.arrays import Array, Floats, Integers
from gmm.data.schema import known_codes
from gmm.data.units import FOLDS
from gmm.detection.baseline.terms import Baseline, Term, line_index
from gmm.kernels import baseline as kernels
from gmm.kernels.baseline import PERIODS

_FENCE = 3  # times the range of the central 80%: about eight standard deviations
_RAREST_PEAK = 0.005  # of an entity's rows; a daily job of a quarter of an hour takes 1%


@dataclass(frozen=True)
class Context:
    """Of the rows that a baseline is estimated on."""

    weights: Floats  # 1 on average
    folds: Integers
    sample: Integers  # the rows whose held-out residuals are wanted
    codes: dict[int, Integers]  # by key column; the last of its `n_keys` + 1 is any other
    n_keys: dict[int, int]
    slots: dict[str, Integers]  # by period, if enough of it was seen to judge a cycle

    @classmethod
    def of(
        cls, baseline: Baseline, given: Floats, weights: Floats, order: Floats, sample: Integers
    ) -> Self:
        """Folds are stretches of `order` within each entity, so that each is in all of them."""
        n_keys = baseline.schema.n_levels
        codes = {j: known_codes(given[:, j], n) for j, n in n_keys.items()}
        owners = np.zeros(len(given), int) if baseline.entity is None else codes[baseline.entity]
        at, sizes, folds = np.lexsort((order, owners)), np.bincount(owners), np.empty_like(owners)
        folds[at] = (
            (np.arange(len(at)) - (sizes.cumsum() - sizes)[owners[at]]) * FOLDS // sizes[owners[at]]
        )
        clock, slots = baseline.clock(given), dict[str, Integers]()
        for period, length in PERIODS.items() if len(clock) else ():
            kernels.find_slots(clock, length, slots.setdefault(period, np.empty_like(owners)))
        return cls(weights / weights.mean(), folds, sample, codes, n_keys, slots)


class Residual:
    """`values` are centred, clipped and in sample. `held_out` are the sample's, as a new row's."""

    def __init__(
        self,
        column: int,
        cells: Floats,
        context: Context,
        entity: int | None,
        centre: float | None = None,
    ) -> None:
        seen = ~np.isnan(cells)
        cells = cells.clip(-1e100, 1e100)
        self.column, self.context, self.weights = column, context, context.weights * seen
        self.values = np.zeros(len(cells))
        owners = None if entity is None else context.codes[entity][seen]
        self.values[seen] = _clipped(cells[seen], owners) if seen.any() else 0
        self.centre = self.mean(self.values) if centre is None else centre
        self.values -= self.centre
        self.held_out = cells[context.sample] - self.centre
        spacings = np.diff(np.unique(self.held_out[~np.isnan(self.held_out)]))
        step = np.quantile(spacings, 0.25) if len(spacings) else 0
        self.floor = max(step**2 / 12, 1e-12 * self.variance, 1e-200)  # that of rounding

    def mean(self, series: Floats) -> float:
        return float(self.weights @ series / max(self.weights.sum(), 1e-300))

    @property
    def variance(self) -> float:
        return self.mean(self.values**2)

    def places(self, key: int | None, keys: Floats, period: str | None) -> tuple[Array, Array]:
        """Each row's line and slot in a table, or -1."""
        context, same = self.context, np.zeros(1, int)
        lines = (
            same if key is None else line_index(keys, context.n_keys[key] + 1)[context.codes[key]]
        )
        return lines, same if period is None else context.slots[period]

    def sums(self, key: int | None, keys: Floats, period: str | None, *series: Floats) -> Floats:
        """The weight and each weighted series by fold: (1 + series, folds, lines, slots)."""
        lines, slots = self.places(key, keys, period)
        shape = FOLDS, 2 if key is None else len(keys) + 1, PERIODS.get(period or "", 1) + 1
        index = (self.context.folds * shape[1] + (lines + 1)) * shape[2] + (slots + 1)
        weighted = (self.weights, *(self.weights * each for each in series))
        sums = [np.bincount(index, each, np.prod(shape)).reshape(shape) for each in weighted]
        return np.array(sums, np.float64)[:, :, 1:, 1:]

    def apply(self, term: Term, unseen: Floats | None = None) -> None:
        """Take `term` out. `unseen` has its table without each fold, if the rows made it."""
        tables = np.array([*([term.table] * FOLDS if unseen is None else unseen), term.table])
        tables = np.pad(tables, ((0, 0), (0, 1), (0, 1)), constant_values=term.default)
        lines, slots = np.broadcast_arrays(
            *self.places(term.key, term.keys, term.period), self.values
        )[:2]
        at = self.context.sample
        own, held_out = (
            tables[-1][lines, slots],
            tables[self.context.folds[at], lines[at], slots[at]],
        )
        if term.kind == "level":
            self.values -= own
            self.held_out -= held_out
        else:
            self.values *= np.exp(-own)
            self.held_out *= np.exp(-held_out)


def without_each(sums: Floats) -> Floats:
    """Sums by fold (…, folds, lines, slots) become those without each fold, and last with all."""
    others = 1 - np.eye(FOLDS + 1, FOLDS)
    return np.asarray(np.einsum("gf,...fls->...gls", others, sums, optimize=True))


def _clipped(cells: Floats, owners: Integers | None) -> Floats:
    """Each cell within its entity's fences, so that no wild value sets a level or a scale."""
    owners = np.zeros(len(cells), int) if owners is None else owners
    # One sort orders the cells within their entities, once each is squeezed into (0, 1).
    probe = np.quantile(cells[:: 1 + len(cells) // 4096], [0.1, 0.5, 0.9])
    unit = probe[2] - probe[0] or 1.0
    ordered = np.sort(owners + 0.5 + np.arcsinh((cells - probe[1]) / unit).clip(-63, 63) / 128)
    sizes = np.bincount(owners)
    first, last = (sizes.cumsum() - sizes).clip(max=len(cells) - 1), sizes.cumsum() - 1

    def ends(share: float) -> tuple[Floats, Floats]:
        cut = np.minimum(np.ceil(share * sizes), (sizes - 1) // 2).clip(0).astype(int)
        at = np.array([first + cut, last - cut])
        low, high = probe[1] + unit * np.sinh((ordered[at] % 1 - 0.5) * 128)
        return low, high

    (low, high), (lowest, highest) = ends(0.1), ends(_RAREST_PEAK)
    reach = _FENCE * (high - low) + 1e-6 * unit
    return cells.clip(
        np.minimum(low - reach, lowest)[owners], np.maximum(high + reach, highest)[owners]
    )
