"""Daily and weekly cycles: means by quarter of an hour, smoothed as held-out rows like best."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from gmm.arrays import Floats
from gmm.detection.baseline.levels import Estimate
from gmm.detection.baseline.residual import Residual, without_each
from gmm.detection.baseline.terms import Period, Term
from gmm.detection.summaries import LEAST_ROWS
from gmm.kernels.baseline import DAY, WEEK

LEAST_GAIN = 0.05  # of what is left of a column's variance; less is not worth a table
_LEAST_SCALE_GAIN = 0.15  # a twofold swing; a wrong scale costs more than a wrong level does
_MOST_HARM = 0.1  # of its gain; a chance pattern helps in some stretches and harms in others
_WINDOWS = (16, 8, 4, 2)  # slots to each side, for smooth cycles
_BINS = (4, 2, 1)  # slots, for those that step by the clock
_NARROWEST = 0.2  # of a column's usual scale, at its quietest time


def level(residual: Residual, key: int | None, keys: Floats, period: Period) -> Estimate | None:
    """The cycle of the pool, or those of the `keys` for which one helps."""
    return _cycle(residual, residual.values, key, keys, period, LEAST_GAIN)


def scale(residual: Residual, key: int | None, keys: Floats, period: Period) -> Estimate | None:
    """Likewise for the size of the residuals, since busy hours are often noisier too."""
    sizes = abs(residual.values)
    found = _cycle(
        residual,
        sizes / max(residual.mean(sizes), 1e-300) - 1,
        key,
        keys,
        period,
        _LEAST_SCALE_GAIN,
    )
    if found is None:
        return None
    term, unseen = found
    table, unseen = (np.log(np.maximum(1 + x, _NARROWEST)) for x in (term.table, unseen))
    return replace(term, kind="scale", table=table), unseen


def _cycle(
    residual: Residual,
    series: Floats,
    key: int | None,
    keys: Floats,
    period: Period,
    least_gain: float,
) -> Estimate | None:
    if key is not None and not len(keys):
        return None
    counts, totals, squares = residual.sums(key, keys, period, series, series**2)
    others = without_each(np.array([counts, totals]))
    best = np.zeros(others.shape[1:])
    gains = least_gain * squares.sum(axis=(0, 2))
    for near_counts, near_totals in _smoothed(others):
        tables = np.where(near_counts[-1] >= LEAST_ROWS, near_totals / near_counts.clip(1e-9), 0)
        tables -= (tables * others[0]).sum(2, keepdims=True) / others[0].sum(2, keepdims=True).clip(
            1e-9
        )
        by_fold = (tables[:-1] * (2 * totals - counts * tables[:-1])).sum(axis=2)
        gain, harm = by_fold.sum(axis=0), -by_fold.clip(max=0).sum(axis=0)
        better = (gain > gains * (1 + 1e-9)) & (harm < _MOST_HARM * gain)
        best[:, better], gains[better] = tables[:, better], gain[better]
    if not (kept := best[-1].any(axis=1)).any():
        return None
    share = gains[kept].sum() / (residual.weights @ series**2)
    keys = keys if key is None else keys[kept]
    term = Term(residual.column, "level", key, keys, period, best[-1, kept], share=min(share, 1))
    return term, best[:-1, kept]


def _smoothed(sums: Floats) -> Iterator[Floats]:
    """The sums over each neighbourhood of a slot, the widest first."""
    loops = sums.reshape(*sums.shape[:-1], -1, WEEK if sums.shape[-1] == WEEK else DAY)
    for width in _WINDOWS:
        triangle = 1 - abs(np.arange(1 - width, width)) / width
        yield scipy.ndimage.convolve1d(loops, triangle, mode="wrap").reshape(sums.shape)
    for width in _BINS:
        yield sums.reshape(*sums.shape[:-1], -1, width).sum(axis=-1).repeat(width, axis=-1)
