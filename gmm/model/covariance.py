"""Arithmetic on covariances as *blocks*: (K or 1, d, d) matrices, or (K or 1, d) diagonals."""

import numpy as np
import scipy

from gmm.arrays import Floats
from gmm.errors import OptionError
from gmm.kernels import linalg


def variances(blocks: Floats) -> Floats:
    """The diagonals of either kind of block, (K or 1, d)."""
    return blocks if blocks.ndim == 2 else blocks.diagonal(axis1=1, axis2=2)


def matrices(blocks: Floats) -> Floats:
    """Either kind of block as matrices, (K or 1, d, d)."""
    return blocks if blocks.ndim == 3 else blocks[:, :, None] * np.eye(blocks.shape[1])


def outer(vectors: Floats, like: Floats) -> Floats:
    """Each vector's outer product, as the same kind of block as `like`."""
    return vectors * vectors if like.ndim == 2 else vectors[:, :, None] * vectors[:, None, :]


def spread(values: Floats, like: Floats) -> Floats:
    """Values (K,), shaped to broadcast against blocks."""
    return values[:, None] if like.ndim == 2 else values[:, None, None]


def whiten(blocks: Floats) -> tuple[Floats, Floats]:
    """Whiteners in the kernels' layout, and log-determinants, which are not finite if singular."""
    if blocks.ndim == 2:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.ascontiguousarray(blocks[:, None] ** -0.5), np.log(blocks).sum(axis=1)
    k, d = _checked(blocks)
    # Kernels take a whitener of one line for a diagonal.
    whiteners, log_determinants = np.zeros((k, max(d, 2), d)), np.empty(k)
    linalg.whiten(blocks, whiteners, log_determinants)
    return whiteners, log_determinants


def precisions(whiteners: Floats) -> Floats:
    """The inverses of the blocks that `whiten` was given."""
    return whiteners[:, 0] ** 2 if whiteners.shape[1] == 1 else whiteners.mT @ whiteners


def principal_axes(matrices: Floats) -> tuple[Floats, Floats]:
    """Ascending eigenvalues, and eigenvectors, accurate even if the columns' scales differ."""
    _checked(matrices)
    diagonalized, axes = matrices.copy(), np.zeros(matrices.shape)
    linalg.diagonalize(diagonalized, axes)
    return variances(diagonalized), axes


def _checked(matrices: Floats) -> tuple[int, int]:
    k, d, width = matrices.shape
    if d != width or matrices.dtype != np.float64:
        raise OptionError("covariances must be square matrices of float64")
    return k, d


def eigh(matrices: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and vectors. NumPy's faster method can fail where many values are equal."""
    try:
        return np.linalg.eigh(matrices)
    except np.linalg.LinAlgError:
        return scipy.linalg.eigh(matrices, driver="ev")


def raised_to(blocks: Floats, floor: Floats) -> Floats:
    """The likeliest covariances that are at least diag(`floor`) in every direction."""
    if blocks.ndim == 2:
        return np.maximum(blocks, floor)
    d = len(floor)
    binding = ~np.isfinite(whiten(blocks - np.diag(floor))[1])
    if not binding.any():
        return blocks
    # In coordinates where block + floor is the identity, both are diagonal along the same axes.
    both = blocks[binding] + np.diag(floor)
    whiteners, log_determinants = whiten(both)
    if not np.isfinite(log_determinants).all():
        return blocks
    whiteners = whiteners[:, :d]
    ratios, axes = eigh((whiteners * floor) @ whiteners.mT)
    lift = both @ whiteners.mT @ axes * np.sqrt(np.maximum(2 * ratios - 1, 0))[:, None]
    raised = blocks.copy()
    raised[binding] += lift @ lift.mT
    return raised
