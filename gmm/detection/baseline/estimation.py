"""Estimate a baseline: for each column, the terms that help with rows they have not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.rows import Rows
from gmm.data.schema import known_codes
from gmm.detection.baseline import cycles, levels
from gmm.detection.baseline.levels import Estimate
from gmm.detection.baseline.residual import Context, Residual
from gmm.detection.baseline.terms import Baseline, Period, Term
from gmm.detection.baseline.transforms import Transforms
from gmm.detection.summaries import LEAST_ROWS
from gmm.kernels.baseline import DAY, PERIODS, SLOT

_SECONDS_A_DAY = DAY * SLOT
_DAYS_TO_SEE: dict[Period, float] = {"day": 1.9, "workweek": 6.9, "week": 13.9}  # each part twice
_CATEGORY_SHARE = 0.75  # of a column's variance, for a category to set its level
_LEAST_SHARE = 0.001  # likewise for an entity: under this, it would only blur rounded values
_LEAST_SCALE = 0.1  # the log ratio of scales that is worth a table
_TAIL = 0.005  # the share of rows outside the region by which two baselines are compared
_ROWS_A_SLOT = 1.5  # so six days of hourly rows give an entity its own daily cycle
_CLEARLY = 0.7  # of the variance that a shorter period leaves
_POOL = np.empty(0)


def estimate(
    rows: Rows, transforms: Transforms, has_entity: bool, order: Floats, sample: Integers
) -> tuple[Baseline, Floats]:
    """The baseline of rows that hold features and context, and what it leaves of the `sample`.

    That comes from terms that have not seen the row, nor its neighbours in `order`.
    """
    given, n_levels = rows.values, rows.schema.n_levels
    baseline = Baseline(rows.schema, transforms)
    if has_entity:
        baseline = replace(baseline, entity_rows=_counts(rows, given.shape[1] - 1))
    days = 0.0
    if baseline.time is not None and not np.isnan(times := given[:, baseline.time]).all():
        first, last = np.nanmin(times) / _SECONDS_A_DAY, np.nanmax(times) / _SECONDS_A_DAY
        span = np.floor(first) * _SECONDS_A_DAY, np.floor(last + 1) * _SECONDS_A_DAY
        baseline, days = replace(baseline, span=(float(span[0]), float(span[1]))), last - first
    held_out = np.array(baseline.forward(given[sample])[0])
    periods = [period for period, needed in _DAYS_TO_SEE.items() if days >= needed]
    if not periods and not n_levels:
        return baseline, held_out

    context = Context.of(baseline, given, rows.frequencies, order, sample)
    counts = {j: _counts(rows, j) for j in n_levels}
    found = _fitted(baseline, rows, context, counts, periods, held_out, scaled=True)
    if any(x.kind == "scale" and x.prior for x in found[0].terms):
        # Own scales can mislead: they bend what ties columns together, and few rows misjudge them.
        plain = _fitted(baseline, rows, context, counts, periods, held_out, scaled=False)
        return min(found, plain, key=lambda each: _log_volume(each[0], each[1], given[sample]))
    return found


def _fitted(
    baseline: Baseline,
    rows: Rows,
    context: Context,
    counts: dict[int, Floats],
    periods: list[Period],
    held_out: Floats,
    scaled: bool,
) -> tuple[Baseline, Floats]:
    terms, centres, held_out = list[Term](), np.zeros(baseline.width), held_out.copy()
    for j in sorted(set(range(baseline.width)) - set(counts)):
        cells = baseline.transforms.forward_column(rows.values[:, j], j)
        residual = Residual(j, cells, context, baseline.entity)
        column = _Column(residual, counts, baseline.entity, scaled)
        if residual.variance and column.fit(periods):
            terms += column.terms
            centres[j], held_out[:, j] = residual.centre, residual.centre + residual.held_out
    return replace(baseline, terms=terms, centres=centres), held_out


def _log_volume(baseline: Baseline, held_out: Floats, given: Floats) -> float:
    """Of the ellipsoid that holds nearly all held-out rows, in the data's units, for a typical row.

    At one false-alarm rate, the smaller the region that passes, the more anomalies fall outside.
    """
    values = held_out[:, sorted({term.column for term in baseline.terms})]
    values = np.nan_to_num(values - np.nanmedian(values, axis=0))
    bulk = values.clip(*np.quantile(values, [_TAIL / 2, 1 - _TAIL / 2], axis=0))
    scatter = bulk.T @ bulk
    scatter += np.diag(1e-6 * scatter.diagonal() + 1e-100)
    squares = np.einsum("ij,ij->i", values @ np.linalg.inv(scatter), values)
    log_radius = np.log(np.quantile(squares, 1 - _TAIL) + 1e-300) / 2
    log_jacobian = np.mean(np.asarray(baseline.forward(given)[1]))
    return float(len(scatter) * log_radius + np.linalg.slogdet(scatter)[1] / 2 - log_jacobian)


class _Column:
    """Adds terms to one column in turn, and remembers how much variance each context removed."""

    def __init__(
        self, residual: Residual, counts: dict[int, Floats], entity: int | None, scaled: bool
    ) -> None:
        self.residual, self.counts, self.entity = residual, counts, entity
        self.scaled = scaled  # whether keys get scales of their own
        self.terms: list[Term] = []
        self.removed: dict[int | None, float] = {}  # by key; None is the time
        self.total = residual.variance

    def fit(self, periods: list[Period]) -> list[Term]:
        entity, residual = self.entity, self.residual
        if entity is not None:
            # Even one that explains nothing is kept, for the entities that an update may bring.
            term, unseen = levels.level(residual, entity, self._keys(entity))
            if term.share < _LEAST_SHARE:
                term, unseen = replace(term, table=0 * term.table, default=0.0), 0 * unseen
            self._add_keyed((term, unseen))
        by_category = bool(periods) and self._add_category()
        if self._add_cycles(cycles.level, periods) and entity is not None:
            # A few rows at odd hours tell the level only once the cycle is out of them.
            found = levels.level(residual, entity, self._keys(entity))
            self._add_keyed(found, with_level=found[0].share > cycles.LEAST_GAIN)
        if not by_category:  # a cycle may have hidden it
            self._add_category()
        self._add_cycles(cycles.scale, periods)
        self._widen()
        return self.terms

    def _add_category(self) -> bool:
        """The categorical feature that sets the column's level, if one does."""
        keys = [j for j in self.counts if j != self.entity]
        found = [levels.level(self.residual, j, self._keys(j)) for j in keys]
        best = max(found, key=lambda each: each[0].share, default=None)
        if best and best[0].share > _CATEGORY_SHARE:
            self._add_keyed(best)
            return True
        return False

    def _keys(self, key: int, least_rows: float = LEAST_ROWS) -> Floats:
        return np.flatnonzero(self.counts[key] >= least_rows).astype(np.float64)

    def _add_keyed(self, level: Estimate, with_level: bool = True) -> None:
        """A level by key, then the scale by the same key."""
        residual, key, keys = self.residual, level[0].key, level[0].keys
        assert key is not None
        if len(keys):  # rows for which the pool stands in say little of what is left
            residual.weights = residual.weights * (residual.places(key, keys, None)[0] >= 0)
        if with_level:
            self._add(level)
        scale = levels.scale(residual, key, keys)
        if self.scaled and abs(scale[0].table).max(initial=0) > _LEAST_SCALE:
            self._add(scale)

    def _add_cycles(self, cycle: Callable[..., Estimate | None], periods: list[Period]) -> bool:
        """The pool's, then each entity's own, if it has more rows than the table has slots.

        A longer period holds a shorter one, so that is skipped if the longer does clearly better.
        """
        before = len(self.terms)
        for key in dict.fromkeys([None, self.entity]):
            left = periods
            while left:
                best, at = None, len(left)
                for i, period in enumerate(left):
                    keys = _POOL if key is None else self._keys(key, _ROWS_A_SLOT * PERIODS[period])
                    found = cycle(self.residual, key, keys, period)
                    if found and (not best or _unexplained(found) < _CLEARLY * _unexplained(best)):
                        best, at = found, i
                if best:
                    self._add(best)
                left = left[at + 1 :]
        return len(self.terms) > before

    def _add(self, found: Estimate) -> None:
        (term, unseen), before = found, self.residual.variance
        self.residual.apply(term, unseen)
        for context in {term.key, None if term.period else term.key}:
            gain = max(before - self.residual.variance, 0)
            self.removed[context] = self.removed.get(context, 0) + gain
        share = min(term.share * before / self.total, 1) if term.kind == "level" else 0
        self.terms.append(replace(term, share=float(share)))

    def _widen(self) -> None:
        """Where a context is unknown, what it would have explained is noise too."""
        residual = self.residual
        left = max(residual.variance, 1e-12 * self.total)
        for key, removed in self.removed.items():
            default = float(np.log1p(removed / left) / 2)
            if key is None:
                term = Term(
                    residual.column, "scale", None, _POOL, "day", np.zeros((1, DAY)), default
                )
            else:
                keys = self._keys(key)
                table = levels.uncertainty(self.counts[key][keys.astype(int)], self.terms) * (
                    removed > 0
                )
                term = Term(residual.column, "scale", key, keys, None, table, default)
            residual.apply(term)
            self.terms.append(term)


def _unexplained(found: Estimate) -> float:
    return 1 - found[0].share


def updated(
    baseline: Baseline, rows: Rows, kept: float, order: Floats, sample: Integers
) -> tuple[Baseline, Floats]:
    """As `estimate`, for a batch. Only entities' levels and scales move.

    Each moves by the batch's share of its rows, of which the old ones count `kept` times.
    """
    held_out = np.array(baseline.forward(rows.values[sample])[0])
    if (entity := baseline.entity) is None or baseline.entity_rows is None:
        return baseline, held_out
    fresh = _counts(rows, entity)
    before = baseline.entity_rows * (baseline.entity_rows >= LEAST_ROWS)
    keys = np.flatnonzero(np.maximum(before, fresh) >= LEAST_ROWS).astype(np.float64)
    at = keys.astype(int)
    counts = np.zeros(len(before))
    counts[at] = np.maximum(kept * before + fresh, LEAST_ROWS)[at]
    shares = (fresh * (fresh >= LEAST_ROWS) / (kept * before + fresh).clip(1))[at, None]

    context, terms = Context.of(baseline, rows.values, rows.frequencies, order, sample), []
    for j in dict.fromkeys(term.column for term in baseline.terms):
        cells = baseline.transforms.forward_column(rows.values[:, j], j)
        residual = Residual(j, cells, context, entity, baseline.centres[j])
        for term in (own := [term for term in baseline.terms if term.column == j]):
            unseen = None
            if term.key == entity and term.prior:
                table = np.full((len(before), 1), term.default)
                table[term.keys.astype(int)] = term.table
                estimator = levels.level if term.kind == "level" else levels.scale
                new, unseen = estimator(residual, entity, keys, like=term)
                table, unseen = (table[at] + shares * (x - table[at]) for x in (new.table, unseen))
                term = replace(term, keys=keys, table=table)
            elif term.key == entity and not term.period:
                term = replace(term, keys=keys, table=levels.uncertainty(counts[at], own))
            residual.apply(term, unseen)
            terms.append(term)
        held_out[:, j] = residual.centre + residual.held_out
    return replace(baseline, terms=terms, entity_rows=counts), held_out


def _counts(rows: Rows, key: int) -> Floats:
    n_keys = rows.schema.n_levels[key]
    codes = known_codes(rows.values[:, key], n_keys)
    return np.bincount(codes, minlength=n_keys + 1)[:-1].astype(np.float64)
