"""Tests of whether a batch has moved from the training rows.

All are two-sample tests. The training rows are a sample too, so against their summaries taken as
the truth, any large batch would differ.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from gmm.arrays import Floats
from gmm.data.schema import known_codes
from gmm.detection.summaries import Summary
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics

_CUTOFFS = np.array([0.002, 0.01, 0.05, 0.25])  # p-values, at which the tail is counted
_TAIL_SLACK = 1.2  # the calibration comes from other fits than the mixture that scores
_TIE_SLACK = 5  # the factor on a p-value that many rows share; see `ranks`
_CORRELATION_SLACK = 0.1  # components are never quite Gaussian,
_KURTOSIS = 2  # and their correlations vary more than a Gaussian's


@dataclass(frozen=True)
class Samples:
    """The effective size of each side."""

    training: float
    batch: float
    left_out: float = 0.0  # the share of training rows set aside, which may have lain anywhere

    def surplus(self, expected: ArrayLike, found: ArrayLike) -> Floats:
        """The chance of so much larger a share in the batch: a G-test with Yates' correction."""
        m, n = self.training, self.batch
        low, high = np.add(expected, self.left_out + 0.5 / m), np.subtract(found, 0.5 / n)
        larger = high > low
        low, high = np.where(larger, low, 0.5), np.where(larger, high, 0.5)
        pooled = (m * low + n * high) / (m + n)
        evidence = m * _divergence(low, pooled) + n * _divergence(high, pooled)
        return np.where(larger, scipy.special.ndtr(-np.sqrt(2 * abs(evidence))), 1.0)

    def difference(self, expected: Floats, low: Floats, high: Floats) -> Floats:
        """The same in either direction, for batch shares known to lie from `low` to `high`."""
        return 2 * np.minimum(self.surplus(expected, low), self.surplus(1 - expected, 1 - high))


def ranks(p_values: Floats, discrete: bool, samples: Samples) -> Floats:
    """The p-values at their most lenient, and 0 for rows past all training rows.

    Equal rows cross a cutoff together, at the smallest difference between the mixture and its
    folds' mixtures. So they get a margin, as do all `discrete` rows, whose equals a small batch
    does not show. Where ties abound, their own share is added.
    """
    values, index, counts = np.unique(p_values, return_inverse=True, return_counts=True)
    shares = (counts - 1) / len(p_values)
    lenient = np.where(discrete | (shares > 0), _TIE_SLACK * values + shares * shares.sum(), values)
    return np.where(values > 0.3 / (samples.training + 1), lenient, 0)[index]


def in_tail(ranks: Floats, n_rows: int, samples: Samples) -> tuple[float, float]:
    """Chances that so many of `n_rows` lie past all training rows, and in the tail at large.

    One-sided, since p-values from held-out folds lean high.
    """
    beyond = samples.surplus(0, np.count_nonzero(ranks == 0) / n_rows)
    shares = (ranks <= _CUTOFFS[:, None]).sum(axis=1) / n_rows
    return float(beyond), least(samples.surplus(_CUTOFFS * _TAIL_SLACK, shares))


def in_bulk(p_values: Floats) -> float:
    """Twice the median p-value is a p-value, however the rows depend on each other (Rüger 1978).

    So a short stretch of a slow series, which is worth a unit or two, can still be far off.
    """
    return 2 * float(np.median(p_values))


def in_feature(
    summary: Summary, ends: Floats, n_levels: int | None, samples: Samples
) -> tuple[float, float]:
    """A p-value, and the largest difference in the share of a level or below a value.

    Each cell is known to lie between its two `ends`, (2, n).
    """
    cells = ends[0]
    seen, upper = np.sort(ends[:, ~np.isnan(cells)], axis=1)
    expected, found = np.array([[summary.missing], [1 - len(seen) / len(cells)]])
    p_missing = least(samples.difference(expected, found, found))
    if not len(seen):
        return p_missing, 0.0
    values, expected = np.array(summary.values), np.array(summary.cumulative)
    if n_levels is None:
        rounding = np.minimum(1e-7 * abs(values), 0.01 * np.diff(values, append=np.inf))  # float32
        least_found, found = (
            x.searchsorted(values + rounding, "right") / len(seen) for x in (upper, seen)
        )
    else:
        shares = np.diff(expected, prepend=0)
        expected = np.bincount(known_codes(values, n_levels), shares, n_levels + 1)
        least_found = found = np.bincount(
            known_codes(seen, n_levels), minlength=n_levels + 1
        ) / len(seen)
    observed = Samples(
        max(samples.training * (1 - summary.missing), 1),
        samples.batch * len(seen) / len(cells),
        samples.left_out,
    )
    p_values = least(observed.difference(expected, least_found, found))
    return least([p_missing, p_values]), float(
        abs(expected.clip(least_found, found) - expected).max()
    )


def in_shares(mixture: Mixture, responsibilities: Floats, samples: Samples) -> Floats:
    """A p-value for each component's share of the rows.

    A component scores its own training rows too well, by about its parameters over its rows, and
    so wins fewer new ones. Any share that undoing some of this could give counts as no change.
    """
    rows = samples.training * mixture.weights - mixture.means.shape[1] - 2
    optimism = mixture.n_parameters / mixture.n_components / np.maximum(rows, 1e-3)
    favoured = responsibilities * np.exp(np.minimum(optimism, 600))
    others = np.maximum(1 - responsibilities, 0)
    rivals = np.maximum(favoured.sum(axis=1, keepdims=True) - favoured, others)
    low = (responsibilities / (responsibilities + rivals)).mean(axis=0)
    high = (favoured / (favoured + others)).mean(axis=0)
    return samples.difference(mixture.weights, low, high)


def in_correlations(
    mixture: Mixture, batch: Statistics, ridge: Floats, observed: Floats, samples: Samples
) -> tuple[Floats, Floats, Floats]:
    """P-values by Fisher's z, then the batch's and the mixture's correlations, each (K or 1, d, d).

    `ridge` is what regularisation added to the variances of a component of average weight, and
    `observed` the share of each column's training cells that were not missing.
    """
    pool, d = mixture.structure.pool, len(ridge)
    weights, counts = pool(mixture.weights[:, None, None]), pool(batch.counts[:, None, None])
    # The batch's correlations are shrunk as the mixture's were, and then both are scaled back.
    variances = covariance.variances(mixture.blocks)
    extra = ridge / (len(weights) * weights[:, 0] + 1e-12)
    blocks = pool(batch.scatter) / (counts + 1e-12)
    blocks += covariance.matrices(extra + 0.01 * variances)  # a point mass has no correlations
    factor = 1 + (extra / variances).min(axis=1)[:, None, None]
    found, expected = (
        (factor * _correlations(each)).clip(-0.999, 0.999) for each in (blocks, mixture.blocks)
    )
    slack = _CORRELATION_SLACK + samples.left_out
    nearest = found.clip(expected - slack, expected + slack)
    m = samples.training * weights * observed * observed[:, None] - d - 3
    n = samples.batch * counts / counts.sum() - 3
    noise = np.sqrt(_KURTOSIS * (1 / np.maximum(m, 1e-3) + 1 / np.maximum(n, 1e-3)))
    return (
        2 * scipy.special.ndtr(-abs(np.arctanh(found) - np.arctanh(nearest)) / noise),
        found,
        expected,
    )


def least(p_values: ArrayLike) -> float:
    """One p-value for several tests, by Bonferroni."""
    return float(np.min(p_values) * np.size(p_values))


def _divergence(share: Floats, other: Floats) -> Floats:
    return scipy.special.rel_entr(share, other) + scipy.special.rel_entr(1 - share, 1 - other)


def _correlations(blocks: Floats) -> Floats:
    deviations = np.sqrt(covariance.variances(blocks))
    return blocks / covariance.outer(deviations, blocks)
