"""Each entity's or category's own level and scale, shrunk towards the pool by empirical Bayes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmm.arrays import Floats
from gmm.detection.baseline.residual import Residual, without_each
from gmm.detection.baseline.terms import Term
from gmm.detection.summaries import LEAST_ROWS

_MOST_SHRINKAGE = 2  # standard errors, so that one unusual entity stays itself (Efron and Morris)
_KURTOSIS = 2  # a real column's log variance varies about twice as much as a Gaussian's
_STUDENT = 1.5  # over n, the log ratio of a t quantile to a Gaussian one, in the tail that flags

Estimate = tuple[Term, Floats]  # with its table without each fold


def level(residual: Residual, key: int, keys: Floats, like: Term | None = None) -> Estimate:
    """Its `share` is what it explains of held-out rows. A term to be `like` lends its prior."""
    own = residual.sums(key, keys, None, residual.values)
    counts, means, variances = _moments(residual, key, keys)
    tables, prior = _shrunk(means, variances / counts, counts, like)
    gain = (tables[:-1] * (2 * own[1] - own[0] * tables[:-1])).sum()
    share = gain / max(residual.weights.sum() * residual.variance, 1e-300)
    term = Term(residual.column, "level", key, keys, None, tables[-1], prior[0], prior)
    return replace(term, share=float(np.clip(share, 0, 1))), tables[:-1]


def scale(residual: Residual, key: int, keys: Floats, like: Term | None = None) -> Estimate:
    """Relative to the typical key's."""
    counts, _, variances = _moments(residual, key, keys)
    freedom = np.maximum(counts - 1, 1)
    logs = (np.log(np.maximum(variances, residual.floor)) + 1 / freedom) / 2
    tables, prior = _shrunk(logs, _KURTOSIS / (2 * freedom), counts, like)
    tables = (tables - prior[0]).clip(-100, 100)
    return Term(residual.column, "scale", key, keys, None, tables[-1], 0.0, prior), tables[:-1]


def uncertainty(counts: Floats, terms: Sequence[Term]) -> Floats:
    """The log of the factor by which keyed `terms`, from so many rows, widen a new residual."""
    scaled = any(term.kind == "scale" and term.prior for term in terms)
    counts = counts.clip(1)[:, None]
    return np.asarray(np.log1p(1 / counts) / 2 + scaled * _STUDENT / counts)


def _moments(residual: Residual, key: int, keys: Floats) -> tuple[Floats, Floats, Floats]:
    """Counts, means and variances, without each fold unless that holds nearly all of a key."""
    sums = without_each(residual.sums(key, keys, None, residual.values, residual.values**2))
    counts, totals, squares = np.where(sums[0] < 2, sums[:, -1:], sums)
    counts = counts.clip(1e-9)
    means = totals / counts
    return counts, means, (squares - totals * means).clip(0) / (counts - 1).clip(1)


def _shrunk(
    estimates: Floats, errors: Floats, counts: Floats, like: Term | None
) -> tuple[Floats, tuple[float, float]]:
    """The estimates drawn towards their prior, as far as their error variances warrant."""
    enough = counts[-1] >= LEAST_ROWS - 0.5
    if like and like.prior:
        mean, variance = like.prior
    elif enough.any():
        mean = float(estimates[-1][enough].mean())
        variance = max(float(estimates[-1][enough].var() - errors[-1][enough].mean()), 0)
    else:
        mean = variance = 0.0
    pull = (estimates - mean) * errors / (errors + variance + 1e-300)
    limit = _MOST_SHRINKAGE * np.sqrt(errors)
    return np.where(enough, estimates - pull.clip(-limit, limit), mean), (mean, variance)
