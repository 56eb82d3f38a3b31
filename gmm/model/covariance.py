"""The four covariance structures, each defined once.

Other code sees any of them as *blocks*: (K or 1, d, d) matrices, or (K, d) diagonals.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from gmm.arrays import Floats
from gmm.kernels import linalg
from gmm.options import CovarianceType


@dataclass(frozen=True)
class Structure:
    name: CovarianceType
    diagonal: bool
    shape: Callable[[int, int], tuple[int, ...]]  # of the covariances, as in scikit-learn
    n_parameters: Callable[[int, int], int]
    to_blocks: Callable[[Floats, int], Floats]
    from_blocks: Callable[[Floats], Floats]
    pool: Callable[[Floats], Floats] = lambda sums: sums  # adds up what shares one estimate
    bound: Callable[[Floats], Floats] = lambda floor: floor  # the least variances it can state

    def __reduce__(self) -> tuple[Callable[[str], "Structure"], tuple[str]]:
        return structure, (self.name,)


_ALL = [
    Structure(
        "full",
        diagonal=False,
        shape=lambda k, d: (k, d, d),
        n_parameters=lambda k, d: k * d * (d + 1) // 2,
        to_blocks=lambda covariances, d: covariances,
        from_blocks=lambda blocks: blocks,
    ),
    Structure(
        "tied",
        diagonal=False,
        shape=lambda k, d: (d, d),
        n_parameters=lambda k, d: d * (d + 1) // 2,
        to_blocks=lambda covariance, d: covariance[None],
        from_blocks=lambda blocks: blocks[0],
        pool=lambda sums: sums.sum(axis=0, keepdims=True),
    ),
    Structure(
        "diag",
        diagonal=True,
        shape=lambda k, d: (k, d),
        n_parameters=lambda k, d: k * d,
        to_blocks=lambda variances, d: variances,
        from_blocks=lambda blocks: blocks,
    ),
    Structure(
        "spherical",
        diagonal=True,
        shape=lambda k, d: (k,),
        n_parameters=lambda k, d: k * min(d, 1),
        to_blocks=lambda variances, d: np.repeat(variances[:, None], d, axis=1),
        from_blocks=lambda blocks: blocks.mean(axis=1) if blocks.size else np.ones(len(blocks)),
        pool=lambda sums: sums * 0 + sums.sum(axis=1, keepdims=True) / max(sums.shape[1], 1),
        bound=lambda floor: np.full_like(floor, floor.mean() if floor.size else 0),
    ),
]
STRUCTURES: dict[str, Structure] = {each.name: each for each in _ALL}


def structure(name: str) -> Structure:
    return STRUCTURES[name]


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
    """One value a component, shaped to broadcast against blocks."""
    return values[:, None] if like.ndim == 2 else values[:, None, None]


def whiten(blocks: Floats) -> tuple[Floats, Floats]:
    """Whiteners in the kernels' layout, and log-determinants, which are not finite if singular."""
    if blocks.ndim == 2:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.ascontiguousarray(blocks[:, None] ** -0.5), np.log(blocks).sum(axis=1)
    k, d, _ = blocks.shape
    whiteners, log_determinants = np.zeros((k, -(-d // 4) * 4, d)), np.empty(k)
    linalg.whiten(blocks, whiteners, log_determinants)
    return whiteners, log_determinants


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
    shares, axes = eigh((whiteners * floor) @ whiteners.mT)
    lift = both @ whiteners.mT @ axes * np.sqrt(np.maximum(2 * shares - 1, 0))[:, None]
    raised = blocks.copy()
    raised[binding] += lift @ lift.mT
    return raised
