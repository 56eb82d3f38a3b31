"""Blend what a detector keeps in place of its rows with the same for a batch.

`share` is the batch's part of the result. Sizes stay bounded, however often this is repeated.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmm.arrays import Floats
from gmm.data.schema import Schema
from gmm.detection.calibration import FEW_KNOTS, KNOTS, Calibration, Curve
from gmm.detection.summaries import ATOM_SHARE, LEAST_ROWS, QUANTILES, Summary

_TAIL_TOLERANCE = 0.1  # of a tail's own share, by which it may be off


def calibrations(old: Calibration, batch: Calibration, share: float) -> Calibration:
    fresh = {curve.n_missing: curve for curve in batch.curves}
    blended = [
        curves(each, fresh[each.n_missing], share, FEW_KNOTS if each.n_missing else KNOTS)
        if each.n_missing in fresh
        else each
        for each in old.curves
    ]
    return replace(old, n_units=_effective_size(old.n_units, batch.n_units, share), curves=blended)


def curves(old: Curve, batch: Curve, share: float, knots: int = FEW_KNOTS) -> Curve:
    surprises = np.union1d(old.surprises, batch.surprises)
    tail = (1 - share) * _tail(old, surprises) + share * _tail(batch, surprises)
    masses = -np.diff(tail, append=0)
    some, n_units = masses > 1e-15, _effective_size(_units(old), _units(batch), share)
    rest = (1 - share) * old.rest + share * batch.rest
    return Curve.of(old.n_missing, [surprises[some]], masses[some], n_units, knots, rest)


def _effective_size(old: float, batch: float, share: float) -> float:
    return 1 / ((1 - share) ** 2 / old + share**2 / batch)


def _units(curve: Curve) -> float:
    """How many rows the curve ranks: its largest p-value is n / (n + 1)."""
    return float(1 / np.expm1(max(-curve.log_p[0], 1e-12)))


def _tail(curve: Curve, surprises: Floats) -> Floats:
    """The share of the curve's rows at or past each surprise.

    Each knot is one row, and the rows that were thinned out lie evenly between the knots.
    Interpolating the p-values instead would add half a row to every rank in every update.
    """
    n, row = _units(curve), 1 - curve.rest
    ranks = np.exp(curve.log_p) * (n + 1)
    size = 1 + np.count_nonzero(ranks[:-1] > 1 + 1e-6)  # rows past the first rank have faded
    knots, ranks = np.array(curve.surprises[:size]), np.append(ranks[:size] - curve.rest, 0)
    between = np.append(np.maximum(-np.diff(ranks[:-1]) - row, 0), 0)
    following = knots.searchsorted(surprises)
    ahead = following - np.interp(surprises, knots, np.arange(size))
    tail: Floats = (ranks[following] + ahead * between[following - 1]) / n
    return tail


def summaries(
    old: Sequence[Summary],
    schema: Schema,
    values: Floats,
    weights: Floats,
    share: float,
    n_units: float,
) -> list[Summary]:
    noise = 0.1 / n_units**0.5  # well under what a drift test can see
    return [
        _summary(summary, cells, weights, share, np.inf if name in schema.levels else noise)
        for summary, name, cells in zip(old, schema.features, values.T, strict=False)
    ]


def _summary(
    old: Summary, cells: Floats, weights: Floats, share: float, tolerance: float
) -> Summary:
    """A cumulative share may be off by `tolerance`; infinity says that `old` lists every value."""
    seen = ~np.isnan(cells)
    observed = share * weights[seen].sum() / weights.sum()
    total = observed + (1 - share) * (1 - old.missing)
    missing = min(max(1 - total, 0), 1) if old.missing or not seen.all() else 0.0
    if not observed:
        return replace(old, missing=missing)
    fresh = Summary.of(cells, weights / min(weights.mean(), 1), np.isinf(tolerance), 1)
    cells, weights, share = cells[seen], weights[seen] / weights[seen].sum(), observed / total

    # Between its knots the old distribution is unknown, so new knots go only where it has little.
    steps = np.array([0, *old.cumulative])
    unknown = (1 - share) * np.diff([*steps, 1])[np.searchsorted(old.values, fresh.values)]
    tails = share * np.minimum(fresh.cumulative, 1 - np.array(fresh.cumulative))
    usable = (unknown <= np.minimum(tolerance, _TAIL_TOLERANCE * tails) + 1e-12) & (
        len(cells) >= LEAST_ROWS
    )
    values = np.union1d(old.values, np.array(fresh.values)[usable | np.isinf(tolerance)])
    below = np.bincount(values.searchsorted(cells), weights, len(values)).cumsum()
    before = steps[np.searchsorted(old.values, values, "right")]
    cumulative = np.minimum((1 - share) * before + share * below[: len(values)], 1)
    known = np.isin(values, old.values)
    atoms = np.zeros(len(values))
    atoms[known] = (1 - share) * np.array(old.atoms)
    exact = np.isin(cells, values)
    atoms += share * np.bincount(values.searchsorted(cells[exact]), weights[exact], len(values))
    atoms = np.where(atoms >= ATOM_SHARE, atoms.round(12).clip(0, 1), 0)
    if len(values) > QUANTILES + 1 and np.isfinite(tolerance):
        kept = cumulative.searchsorted(np.linspace(0, 1 - 1e-9, QUANTILES + 1))
        kept = np.union1d(kept.clip(max=len(values) - 1), np.flatnonzero(atoms))
        values, cumulative, atoms = values[kept], cumulative[kept], atoms[kept]
    return Summary(
        float(missing), values.tolist(), cumulative.tolist(), atoms.tolist(), old.rows_per_unit
    )
