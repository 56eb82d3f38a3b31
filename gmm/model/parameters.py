"""Check the parameters of a mixture that comes from outside the package."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gmm.arrays import Floats
from gmm.errors import OptionError
from gmm.kernels.layout import LIMIT
from gmm.model import covariance
from gmm.model.structures import STRUCTURES, Structure

_ROUNDING = 1e-4  # the relative error that parameters copied from a printout may have


def checked(
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    covariance_type: str,
    categories: Mapping[int, ArrayLike],
) -> tuple[Floats, Floats, Floats, Structure, dict[int, Floats]]:
    """Copies of the parameters, as `Mixture.assemble` takes them."""
    if covariance_type not in STRUCTURES:
        raise OptionError(f"covariance_type must be one of {', '.join(STRUCTURES)}")
    structure = STRUCTURES[covariance_type]
    proportions = _probabilities("weights", weights, (-1,))
    centres = _numbers("means", means, (len(proportions), -1))
    k, d = centres.shape
    given = _numbers("covariances", covariances, structure.shape(k, d), LIMIT**2)
    blocks = structure.to_blocks(given, d)
    if not np.isfinite(covariance.whiten(blocks)[1]).all():
        raise OptionError("covariances must be positive definite")
    if blocks.ndim == 3 and not _close(blocks, blocks.mT, 1e-6):
        raise OptionError("covariances must be symmetric")
    pooled = structure.pool(blocks) / structure.pool(np.ones(blocks.shape))
    nearest = structure.from_blocks(structure.project(pooled, np.full(k, 1 / k), pooled), k)
    if structure.layout == "kdd" and not _close(nearest, given, 10 * _ROUNDING):
        raise OptionError(f"covariances do not have the structure {covariance_type}")

    tables = {int(j): _probabilities("categories", t, (k, -1)) for j, t in categories.items()}
    if not d + len(tables) or not all(0 <= j < d + len(tables) for j in tables):
        raise OptionError("means and categories must together cover columns 0, 1, …")
    if not all(table.all() for table in tables.values()):
        raise OptionError("categories must give every level some probability")
    return proportions, centres, blocks, structure, dict(sorted(tables.items()))


def _close(matrices: Floats, others: Floats, tolerance: float) -> bool:
    scale = covariance.outer(np.sqrt(abs(covariance.variances(matrices))), matrices)
    return bool((abs(matrices - others) <= tolerance * scale).all())


def _numbers(name: str, values: ArrayLike, shape: tuple[int, ...], limit: float = LIMIT) -> Floats:
    """A finite copy of `values` in `shape`, whose dimensions of size 1 may be left out."""
    try:
        array = np.array(values, np.float64, order="C")
        shaped = array.reshape(shape)
        if array.size and shaped.squeeze().shape != array.squeeze().shape:
            raise ValueError
    except (TypeError, ValueError):
        wanted = str(shape).replace("-1", "any")
        raise OptionError(f"{name} must be numbers in the shape {wanted}") from None
    if not (abs(shaped) < limit).all():
        raise OptionError(f"{name} must be finite")
    return shaped


def _probabilities(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    values = _numbers(name, given, shape)
    sums = values.sum(axis=-1, keepdims=True)
    if (values < 0).any() or (abs(sums - 1) > _ROUNDING).any():
        raise OptionError(f"{name} must be probabilities that sum to 1")
    return values if (abs(sums - 1) < 1e-12).all() else values / sums
