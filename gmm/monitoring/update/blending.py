"""Blend what a detector keeps in place of its rows with the same for a batch.

`share` is the batch's part of the result. Sizes stay bounded, however often this is repeated.
"""

from dataclasses import replace

import numpy as np

from gmm.arrays import Floats
from gmm.detection.calibration import Calibration, Curve
from gmm.detection.summaries import Summary

_KNOTS, _BINS = 64, 48


def calibrations(old: Calibration, batch: Calibration, share: float) -> Calibration:
    def worth(first: float, second: float) -> float:  # Kish's effective number
        return 1 / ((1 - share) ** 2 / first + share**2 / second)

    def blended(first: Curve, second: Curve) -> Curve:
        surprises = np.union1d(first.surprises, second.surprises)
        tail = (1 - share) * _tail(first, surprises) + share * _tail(second, surprises)
        masses = -np.diff(tail, append=0)
        some = masses > 1e-15
        n_units = worth(_units(first), _units(second))
        return Curve.of(first.n_missing, [-surprises[some]], masses[some], n_units)

    fresh = {curve.n_missing: curve for curve in batch.curves}
    curves = [blended(c, fresh[c.n_missing]) if c.n_missing in fresh else c for c in old.curves]
    return replace(old, n_units=worth(old.n_units, batch.n_units), curves=curves)


def _units(curve: Curve) -> float:
    """How many rows the curve ranks: its largest p-value is n / (n + 1)."""
    return float(1 / np.expm1(max(-curve.log_p[0], 1e-12)))


def _tail(curve: Curve, surprises: Floats) -> Floats:
    """The share of the curve's rows at or past each surprise.

    Each knot is one row, and the rows that were thinned out lie evenly between the knots.
    Interpolating the p-values instead would add half a row to every rank in every update.
    """
    n = _units(curve)
    ranks = np.exp(curve.log_p) * (n + 1)
    size = 1 + np.count_nonzero(ranks[:-1] > 1 + 1e-6)  # rows past the first rank have faded
    knots, ranks = np.array(curve.surprises[:size]), np.append(ranks[:size], 0)
    between = np.append(np.maximum(-np.diff(ranks[:-1]) - 1, 0), 0)
    following = knots.searchsorted(surprises)
    ahead = following - np.interp(surprises, knots, np.arange(size))
    tail: Floats = (ranks[following] + ahead * between[following - 1]) / n
    return tail


def summaries(
    old: Summary, cells: Floats, weights: Floats, share: float, tolerance: float
) -> Summary:
    """A cumulative share may be off by `tolerance`; infinity says that `old` lists every value."""
    seen = ~np.isnan(cells)
    observed = share * weights[seen].sum() / weights.sum()
    total = observed + (1 - share) * (1 - old.missing)
    missing = min(max(1 - total, 0), 1) if old.missing or not seen.all() else 0.0
    if not observed:
        return replace(old, missing=missing)
    cells, weights, share = cells[seen], weights[seen] / weights[seen].sum(), observed / total
    fresh = Summary.of(cells, weights, np.isinf(tolerance))

    # Between its knots the old distribution is unknown, so new knots go only where it has little.
    steps = np.array([0, *old.cumulative])
    unknown = np.array([0, *np.diff(old.cumulative), 0])[np.searchsorted(old.values, fresh.values)]
    values = np.union1d(old.values, np.array(fresh.values)[(1 - share) * unknown <= tolerance])
    below = np.bincount(values.searchsorted(cells), weights, len(values)).cumsum()
    before = steps[np.searchsorted(old.values, values, "right")]
    cumulative = np.minimum((1 - share) * before + share * below[: len(values)], 1)
    if len(values) > _KNOTS + 1 and np.isfinite(tolerance):
        kept = cumulative.searchsorted(np.linspace(0, 1 - 1e-9, _KNOTS + 1))
        kept = np.unique(kept.clip(max=len(values) - 1))
        values, cumulative = values[kept], cumulative[kept]

    edges = np.array(old.edges)
    if weights @ ((cells < edges[0]) | (cells > edges[-1])) > 0.05:
        ends = min(edges[0], fresh.edges[0]), max(edges[-1], fresh.edges[-1])
        edges = np.linspace(*ends, _BINS + 1)
    masses = (1 - share) * np.diff(np.interp(edges, old.edges, np.cumsum([0, *old.masses])))
    masses += share * np.histogram(cells, edges, weights=weights)[0]
    lists = (values, cumulative, edges, masses.clip(0, 1))
    return Summary(float(missing), *(each.tolist() for each in lists))
