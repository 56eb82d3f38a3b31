"""Factors of a stack of matrices. LAPACK's call overhead would dominate a small fit."""

import math

import numpy as np

from gmm.arrays import Floats
from gmm.kernels.jit import entry, floats, inner
from gmm.kernels.layout import padded
from gmm.kernels.simd import NARROW, fma, load, store, total, zeros

SINGULAR = 1e-14  # a conditional variance below this share of the variance is rounding error
_STEEPEST = 1e150  # a whitener past this has no square in float64
_MOST_SWEEPS = 30  # Jacobi's method converges quadratically, and needs about eight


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


@entry(floats(2), floats(1))
def usable(whiteners: Floats, log_determinants: Floats) -> bool:
    """Whether no covariance is singular, or so narrow that its inverse overflows."""
    sound = True
    for k in range(len(whiteners)):
        sound &= math.isfinite(log_determinants[k])
        for j in range(whiteners.shape[1]):
            sound &= whiteners[k, j] <= _STEEPEST
    return sound


@entry(floats(1, "A"), floats(2, "A"), floats(3, "A"), floats(2), floats(3))
def centre(counts: Floats, sums: Floats, squares: Floats, shifts: Floats, scatter: Floats) -> None:
    """Write each mean of the summed vectors, and the squares about it. One line is a diagonal."""
    for k in range(len(counts)):
        for j in range(sums.shape[1]):
            shifts[k, j] = sums[k, j] / max(counts[k], 1e-300)
        for i in range(squares.shape[1]):
            for j in range(sums.shape[1]):
                other = shifts[k, i if squares.shape[1] > 1 else j]
                scatter[k, i, j] = squares[k, i, j] - shifts[k, j] * other * counts[k]


@inner
def rotate(matrices: Floats, axes: Floats, i: int, j: int, p: float, q: float) -> None:
    """Turn axes i and j, and the matrices with them, to where p cos 2θ + q sin 2θ is least."""
    radius = math.hypot(p, q)
    larger = math.sqrt((radius + abs(p)) / (2 * radius))
    smaller = -q / (2 * radius * larger)
    cos, sin = (larger, smaller) if p < 0 else (smaller, larger)
    for t in range(len(axes)):
        a, b = axes[t, i], axes[t, j]
        axes[t, i], axes[t, j] = cos * a + sin * b, cos * b - sin * a
    for k in range(len(matrices)):
        for t in range(len(axes)):
            a, b = matrices[k, i, t], matrices[k, j, t]
            matrices[k, i, t], matrices[k, j, t] = cos * a + sin * b, cos * b - sin * a
        for t in range(len(axes)):
            a, b = matrices[k, t, i], matrices[k, t, j]
            matrices[k, t, i], matrices[k, t, j] = cos * a + sin * b, cos * b - sin * a


@inner
def sweep(matrices: Floats, axes: Floats, costs: Floats) -> bool:
    """Turn each pair of axes in turn to lower Σ costs[k, j] matrices[k, j, j]. Did any move?"""
    moved = False
    for i in range(len(axes)):
        for j in range(i + 1, len(axes)):
            p = q = noise = 0.0
            for k in range(len(matrices)):
                lever = costs[k, i] - costs[k, j]
                p += lever * (matrices[k, i, i] - matrices[k, j, j]) / 2
                q += lever * matrices[k, i, j]
                noise += abs(lever) * math.sqrt(abs(matrices[k, i, i] * matrices[k, j, j]))
            if max(p, abs(q)) > SINGULAR * noise:
                rotate(matrices, axes, i, j, p, q)
                moved = True
    return moved


@entry(floats(3), floats(2), floats(2))
def turn(matrices: Floats, axes: Floats, costs: Floats) -> None:
    """One `sweep` towards common principal axes, as in the Flury-Gautschi algorithm."""
    sweep(matrices, axes, costs)


@entry(floats(3), floats(3))
def diagonalize(matrices: Floats, axes: Floats) -> None:
    """Jacobi's method, in place. `axes` are zeros; costs that fall sort the eigenvalues."""
    costs = np.zeros((1, axes.shape[1]))
    for k in range(len(matrices)):
        for j in range(axes.shape[1]):
            axes[k, j, j], costs[0, j] = 1.0, -j
        for _ in range(_MOST_SWEEPS):
            if not sweep(matrices[k : k + 1], axes[k], costs):
                break
