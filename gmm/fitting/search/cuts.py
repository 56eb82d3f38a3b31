"""Where to cut one component's rows in two: along the directions that look least Gaussian."""

import math

import numpy as np

from gmm.arrays import Flags, Floats
from gmm.model.covariance import eigh

_BINS, _SPAN = 24, 4.0
_EDGES = np.linspace(-_SPAN, _SPAN, _BINS + 1)[1:-1]
_GAUSSIAN = np.diff([0, *(math.erfc(-edge / 2**0.5) / 2 for edge in _EDGES), 1])


def propose(points: Floats, weights: Floats, least: int, rng: np.random.Generator) -> list[Flags]:
    """A few ways to divide the points, each leaving at least `least` of them on either side."""
    shares = weights / weights.sum()
    centred = points - shares @ points
    variances = shares @ centred**2
    centred = centred[:, variances > 1e-24]
    if len(points) < 2 * least or not centred.size:
        return []
    spectrum, axes = eigh((centred.T * shares) @ centred)
    kept = spectrum > 1e-10 * spectrum[-1]
    white = centred @ (axes[:, kept] / np.sqrt(spectrum[kept]))
    radii = np.einsum("ij,ij->i", white, white)

    # Two clusters show as skewness, or as extreme kurtosis, along the line between them.
    stretched = white.T * (shares * radii)
    by_kurtosis = eigh(stretched @ white)[1][:, [0, -1]]
    directions = np.column_stack(
        [stretched.sum(axis=1), by_kurtosis, rng.standard_normal(white.shape[1])]
    )
    directions /= np.sqrt((directions**2).sum(axis=0)) + 1e-300
    columns = centred / np.sqrt(variances[variances > 1e-24])
    views = np.hstack([white[:, -8:], white @ directions, columns])

    ranked = np.argsort(-_departure(views, shares), kind="stable")
    best = views[:, ranked[0]]
    unlike = ranked[abs((best * shares) @ views)[ranked] < 0.8]
    cuts = [_cut(view, shares, least) for view in (best, *views[:, unlike[:1]].T)]
    if shares @ radii**2 > 1.1 * white.shape[1] * (white.shape[1] + 2):  # a core inside a halo
        cuts.append(radii > np.sort(radii)[min(len(radii) - least, len(radii) * 2 // 3) - 1])
    return [cut for cut in cuts if cut.any() and not cut.all()]


def _departure(views: Floats, shares: Floats) -> Floats:
    """The divergence of each standardised column's histogram from a Gaussian's."""
    width = views.shape[1]
    bins = ((views + _SPAN) * (_BINS / 2 / _SPAN)).clip(0, _BINS - 1).astype(np.intp)
    bins += np.arange(width) * _BINS
    mass = np.bincount(bins.ravel(), np.repeat(shares, width), width * _BINS).reshape(width, -1)
    departure: Floats = (mass * np.log(mass / _GAUSSIAN + 1e-300)).sum(axis=1)
    return departure


def _cut(view: Floats, shares: Floats, least: int) -> Flags:
    """Cut a standardised column at a clear gap if it has one, and otherwise as 2-means would."""
    order = np.argsort(view)
    x, mass = view[order], shares[order]
    inside = slice(least - 1, len(x) - least)
    left, sums, squares = np.cumsum([mass, mass * x, mass * x * x], axis=1)[:, inside]
    sides = np.stack([left, 1 - left]).clip(1e-12)
    variances = (np.stack([squares, 1 - squares]) / sides - (sums / sides) ** 2).clip(0) + 1e-3
    gain = (sides * np.log(sides / np.sqrt(variances))).sum(axis=0)
    merit = gain if gain.max() > 0.01 + 5 / len(x) else sums**2 / sides.prod(axis=0)
    edge = float(x[least - 1 + merit.argmax()])
    return view > edge if edge < x[-1] else view >= edge
