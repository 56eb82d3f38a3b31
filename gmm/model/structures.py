"""The 14 covariance structures of Celeux and Govaert (1995), each defined once.

A component's covariance is λ D A Dᵀ: a volume, an orientation and a shape. A structure's code, as
in mclust, says for volume, shape and orientation in turn whether it is Equal among the components,
Variable, or the Identity.

The M-step has two parts. `pool` adds up the sums that share one estimate, which is all that a
linear constraint needs. `project` then imposes a constraint that is not linear.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gmm.arrays import Floats
from gmm.data.caching import cached_property
from gmm.kernels import linalg
from gmm.model import covariance
from gmm.options import CovarianceType

Projection = Callable[[Floats, Floats, Floats], Floats]
"""Given free blocks, their weights, and blocks that meet the constraint: likelier ones that do."""

_COLD_ROUNDS = 3  # of a projection that has no earlier estimate to go on from


def _across_components(sums: Floats) -> Floats:
    pooled: Floats = sums.sum(axis=0, keepdims=True)
    return pooled


def _across_columns(sums: Floats) -> Floats:
    pooled: Floats = sums * 0 + sums.sum(axis=1, keepdims=True) / max(sums.shape[1], 1)
    return pooled


def _across_both(sums: Floats) -> Floats:
    return _across_columns(_across_components(sums))


def _volumes(blocks: Floats) -> Floats:
    volumes: Floats = np.exp(covariance.whiten(blocks)[1] / blocks.shape[1])
    return volumes


def _equal(blocks: Floats, weights: Floats, current: Floats) -> Floats:
    return np.zeros_like(blocks) + _across_components(blocks * covariance.spread(weights, blocks))


def _free(blocks: Floats, weights: Floats, current: Floats) -> Floats:
    return blocks


def _equal_volume(blocks: Floats, weights: Floats, current: Floats) -> Floats:
    volumes = _volumes(blocks)
    return blocks * covariance.spread(weights @ volumes / volumes, blocks)


def _equal_shape(blocks: Floats, weights: Floats, current: Floats) -> Floats:
    """The best shape for the current volumes, and then the best volumes for that shape."""
    shape = _across_components(blocks * covariance.spread(weights / _volumes(current), blocks))
    inverse = covariance.precisions(covariance.whiten(shape)[0])
    volumes = blocks.reshape(len(blocks), -1) @ inverse.ravel() / blocks.shape[1]
    return shape * covariance.spread(volumes, blocks)


def _along_own_axes(rule: Projection) -> Projection:
    """Each block keeps its eigenvectors, and `rule` constrains the sorted eigenvalues."""

    def project(blocks: Floats, weights: Floats, current: Floats) -> Floats:
        spectra, axes = covariance.principal_axes(blocks)
        return (axes * rule(spectra, weights, current)[:, None]) @ axes.mT

    return project


def _along_common_axes(rule: Projection) -> Projection:
    """Turn the current axes to suit the variances along them, which `rule` constrains."""

    def project(blocks: Floats, weights: Floats, current: Floats) -> Floats:
        # Blocks that share their axes share them with any blend; an uneven one has no ties.
        blend = current * covariance.spread(np.sqrt(np.arange(len(current)) + np.pi), current)
        axes: Floats = covariance.principal_axes(_across_components(blend))[1][0]
        turned = np.ascontiguousarray(axes.T @ blocks @ axes)
        spectra = rule(covariance.variances(turned), weights, current)
        linalg.turn(turned, axes, np.ascontiguousarray(weights[:, None] / spectra))
        return (axes * rule(covariance.variances(turned), weights, current)[:, None]) @ axes.T

    return project


@dataclass(frozen=True, eq=False)
class Structure:
    code: CovarianceType
    pool: Callable[[Floats], Floats] = lambda sums: sums
    projection: Projection | None = None
    of_margins: CovarianceType | None = None  # a wider structure, if marginals can leave this one
    alias: CovarianceType | None = None  # scikit-learn's name, which brings its layout
    layout: Literal["kdd", "dd", "kd", "k"] = "kdd"  # the axes of `Mixture.covariances`

    def __reduce__(self) -> tuple[Callable[[str], "Structure"], tuple[str]]:
        return structure, (self.name,)

    @property
    def name(self) -> CovarianceType:
        return self.alias or self.code

    @property
    def unit_free(self) -> bool:
        """Whether a mixture stays in the structure when one column changes its unit."""
        return self.code[1] != "I" and self.code[2] in ("I", self.code[1])

    @cached_property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def shared(self) -> bool:
        """Whether all components have the same covariance."""
        return "V" not in self.code

    @property
    def free_form(self) -> bool:
        """Whether each covariance, but for its volume, rests on its own component's rows alone."""
        return self.code[1] == "V" and self.code[2] != "E"

    @property
    def needs_full_rank(self) -> bool:
        """Whether a component can lie flat along rows that are fewer than the columns."""
        return "V" in self.code[1:] and not self.diagonal

    def n_parameters(self, k: int, d: int) -> int:
        copies, sizes = {"I": 0, "E": 1, "V": k}, (1, d - 1, d * (d - 1) // 2)
        return sum(copies[c] * size for c, size in zip(self.code, sizes, strict=True)) if d else 0

    def project(self, blocks: Floats, weights: Floats, current: Floats | None = None) -> Floats:
        """Blocks that meet the constraint, and explain the given ones no worse than `current` does.

        Blocks that meet it already stay as they are. `weights` sum to 1.
        """
        if self.projection is None or len(blocks) == 1 or not blocks.size:
            return blocks
        result = _equal(blocks, weights, blocks) if current is None else current
        with np.errstate(all="ignore"):  # a singular block gives NaN, which `Mixture` refuses
            for _ in range(_COLD_ROUNDS if current is None else 1):
                result = self.projection(blocks, weights, result)
        return result

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        """Of `Mixture.covariances`."""
        return tuple(k if axis == "k" else d for axis in self.layout)

    def from_blocks(self, blocks: Floats, k: int) -> Floats:
        """Blocks in the layout of `Mixture.covariances`."""
        match self.layout:
            case "kdd":
                return np.broadcast_to(covariance.matrices(blocks), self.shape(k, blocks.shape[1]))
            case "dd":
                return blocks[0]  # type: ignore[no-any-return]
            case "kd":
                return blocks
        return blocks[:, 0] if blocks.size else np.ones(k)

    def to_blocks(self, covariances: Floats, d: int) -> Floats:
        """The inverse of `from_blocks`."""
        match self.layout:
            case "kdd":
                blocks = covariances[:1] if self.shared else covariances
                return covariance.variances(blocks).copy() if self.diagonal else blocks
            case "dd":
                return covariances[None]
            case "kd":
                return covariances
        return np.repeat(covariances[:, None], d, axis=1)


_ALL = [  # from the most constrained to the least
    Structure("EII", _across_both),
    Structure("VII", _across_columns),
    Structure("EEI", _across_components),
    Structure("VEI", projection=_equal_shape),
    Structure("EVI", projection=_equal_volume, of_margins="VVI"),
    Structure("VVI"),
    Structure("EEE", _across_components),
    Structure("VEE", projection=_equal_shape),
    Structure("EVE", projection=_along_common_axes(_equal_volume), of_margins="VVV"),
    Structure("VVE", projection=_along_common_axes(_free), of_margins="VVV"),
    Structure("EEV", projection=_along_own_axes(_equal), of_margins="VVV"),
    Structure("VEV", projection=_along_own_axes(_equal_shape), of_margins="VVV"),
    Structure("EVV", projection=_equal_volume, of_margins="VVV"),
    Structure("VVV"),
]
STRUCTURES: dict[str, Structure] = {each.name: each for each in _ALL}
_SCIKIT_LEARN = [
    replace(STRUCTURES["VII"], alias="spherical", layout="k"),
    replace(STRUCTURES["VVI"], alias="diag", layout="kd"),
    replace(STRUCTURES["EEE"], alias="tied", layout="dd"),
    replace(STRUCTURES["VVV"], alias="full"),
]
STRUCTURES |= {each.name: each for each in _SCIKIT_LEARN}


def structure(name: str) -> Structure:
    return STRUCTURES[name]


def candidates(covariance_type: str | Sequence[str]) -> list[Structure]:
    """The structures that the option names, each once. "auto" prefers scikit-learn's names."""
    if covariance_type == "auto":
        named = [*_ALL, *_SCIKIT_LEARN]
    else:
        names = [covariance_type] if isinstance(covariance_type, str) else covariance_type
        named = [STRUCTURES[name] for name in names]
    return list({each.code: each for each in named}.values())


def unit_free() -> list[Structure]:
    """The structures that do not depend on units, all with covariances of the shape (K, d, d)."""
    return candidates([*(each.code for each in _ALL if each.unit_free), "full"])
