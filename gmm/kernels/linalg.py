"""Cholesky factors of a stack of matrices. LAPACK's call overhead would dominate a small fit."""

import math

import numpy as np

from gmm.arrays import Floats
from gmm.kernels.jit import entry, floats
from gmm.kernels.layout import padded
from gmm.kernels.simd import NARROW, fma, load, store, total, zeros

SINGULAR = 1e-14  # a conditional variance below this share of the variance is rounding error


@entry(floats(3, "A"), floats(3), floats(1))
def whiten(covariances: Floats, whiteners: Floats, log_determinants: Floats) -> None:
    """Write each inverse Cholesky factor and log-determinant; NaN marks a singular matrix."""
    d = covariances.shape[1]
    factor, inverse = np.zeros((d, padded(d, NARROW))), np.zeros((d, padded(d, NARROW)))
    for k in range(len(covariances)):
        log_determinant = 0.0
        for i in range(d):
            for t in range(0, d, NARROW):
                store(factor, (i, t), zeros())
            for j in range(i + 1):
                explained = zeros()
                for t in range(0, j, NARROW):
                    explained = fma(load(factor, (i, t)), load(factor, (j, t)), explained)
                rest = covariances[k, i, j] - total(explained)
                if j < i:
                    factor[i, j] = rest * inverse[j, j]
            if not SINGULAR * covariances[k, i, i] < rest < math.inf:
                log_determinant = math.nan
                break
            log_determinant += math.log(rest)
            scale = 1 / math.sqrt(rest)
            for t in range(0, i, NARROW):
                line = zeros()
                for j in range(t, i):
                    line = fma(load(inverse, (j, t)), factor[i, j], line)
                store(inverse, (i, t), line * -scale)
            inverse[i, i] = scale
            for j in range(i + 1):
                whiteners[k, i, j] = inverse[i, j]
        log_determinants[k] = log_determinant
