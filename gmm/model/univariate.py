"""The distribution function of a mixture in one dimension, and its inverse."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from gmm.arrays import Floats
from gmm.errors import DataError


def cdf(x: ArrayLike, weights: Floats, means: Floats, deviations: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scores = (_numbers(x)[..., None] - means) / deviations
    probabilities: Floats = np.minimum(scipy.special.ndtr(scores) @ weights, 1)
    return probabilities


def quantile(q: ArrayLike, weights: Floats, means: Floats, deviations: Floats) -> Floats:
    from scipy.optimize.elementwise import find_root  # slow to load, and seldom needed

    q = _numbers(q)
    if ((q < 0) | (q > 1)).any():
        raise DataError("a quantile's probability must be from 0 to 1")
    # An upper quantile is a lower one of the mirror image, where small probabilities are exact.
    sides, tails = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)

    def excess(x: Floats, side: Floats, tail: Floats) -> Floats:
        scores = (x[..., None] - means) / deviations * side[..., None]
        return scipy.special.ndtr(scores) @ weights - tail

    # The mixture's quantile lies between its components'.
    own = means + deviations * scipy.special.ndtri(np.where(tails == 0, 0.5, q))[..., None]
    bracket = (own - deviations).min(axis=-1), (own + deviations).max(axis=-1)
    found = find_root(excess, bracket, args=(sides, tails), tolerances={"fatol": 0}).x
    return np.where(tails == 0, -sides * np.inf, found)[()]


def _numbers(values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError("the values must be numbers") from None
