"""Log-like transforms of skewed columns: y = asinh((x - origin) / scale).

Far from the origin this is a logarithm; near it, a straight line that takes zeros and negative
values in its stride.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gmm.arrays import Array, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.detection.options import DetectorOptions
from gmm.detection.summaries import LEAST_ROWS, robust_scale
from gmm.errors import OptionError
from gmm.fitting.objective import Objective
from gmm.kernels import pointwise
from gmm.model.mixture import Mixture
from gmm.model.structures import STRUCTURES
from gmm.options import Start

_QUANTILES = 512  # that stand in for a column
_FEWEST_CELLS, _FEWEST_VALUES = 20, 8  # with fewer, or fewer distinct ones, no shape shows
_STRONG_SKEW = 1.5  # that of a lognormal whose σ is 0.45
_WILD = 20  # robust standard deviations; a few values past that are no evidence of skew
_TRIM = 200  # one quantile in so many at each end is no evidence either
_POINT_MASS, _MANY_VALUES = 0.1, 50  # such a share on one of so many gets a component in any case
_CLEAR_GAIN = 0.02  # nats a row
_STARTS, _EM_STEPS = np.array([0.01, 0.5, 0.99]), 10  # quantiles, from which EM finds clusters
_SCALES = 10.0 ** np.arange(-5, 0.1, 0.25)  # the candidates, as shares of the column's spread


@dataclass(frozen=True)
class Transform:
    origin: Annotated[float, Field(gt=-1e140, lt=1e140)]
    scale: Annotated[float, Field(gt=1e-140, lt=1e140)]
    kind: Literal["asinh"] = "asinh"


@dataclass(frozen=True)
class Transforms:
    """Between callers' units and the mixture's."""

    schema: Schema
    by_feature: Mapping[str, Transform]

    def forward(self, values: Array) -> tuple[Array, Floats | None]:
        """The rows in the mixture's units, and the log-Jacobian if there is any transform."""
        if not self.by_feature:
            return values, None
        values, log_jacobian = np.array(values, np.float64, order="C"), np.empty(len(values))
        pointwise.stretch(values, self._columns, self._parameters, log_jacobian)
        return values, log_jacobian

    def forward_column(self, cells: Floats, column: int) -> Floats:
        name = self.schema.features[column]
        alone = {name: self.by_feature[name]} if name in self.by_feature else {}
        return Transforms(Schema((name,)), alone).forward(cells[:, None])[0][:, 0]

    def backward(self, values: Floats, columns: Integers) -> Floats:
        """Values of the given columns (broadcast against them) in callers' units."""
        if not self.by_feature:
            return values
        origins, scales = self._by_column[:, columns]
        return np.where(scales > 0, origins + scales * np.sinh(values.clip(-300, 300)), values)

    def moments(self, means: Floats, variances: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """The means and variances, (cells, K), in callers' units of Gaussian cells in `columns`."""
        if not self.by_feature:
            return means, variances
        origins, scales = self._by_column[:, columns, None]
        centre, variance = means.clip(-100, 100), variances.clip(0, 50)
        spreads = np.expm1(variance) * (np.cosh(2 * centre) * np.exp(variance) + 1) / 2
        stretched = scales > 0
        return (
            np.where(stretched, origins + scales * np.sinh(centre) * np.exp(variance / 2), means),
            np.where(stretched, np.minimum(scales * np.sqrt(spreads), 1e150) ** 2, variances),
        )

    @cached_property
    def _columns(self) -> Integers:
        return np.array([self.schema.features.index(name) for name in self.by_feature], np.int64)

    @cached_property
    def _parameters(self) -> Floats:
        return np.array(
            [(each.origin, each.scale) for each in self.by_feature.values()], np.float64
        )

    @cached_property
    def _by_column(self) -> Floats:
        table = np.zeros((2, len(self.schema.features)))
        table[:, self._columns] = self._parameters.T
        return table


def choose(rows: Rows, options: DetectorOptions) -> Transforms:
    """The transforms that the options ask for."""
    schema, wanted = rows.schema, options.transform
    numeric = [name for name in schema.features if name not in schema.levels]
    if strangers := set(wanted if isinstance(wanted, dict) else ()) - set(numeric):
        raise OptionError(f"transform names {min(strangers)!r}, which is not a numeric feature")
    # A start or a prior is stated in the data's own units.
    stated = options.prior or isinstance(options.init, Start)
    default = wanted if wanted in ("none", "log") else "none" if stated else "auto"
    chosen, ratios = {}, options.entity_column is not None
    for name in numeric:
        choice = wanted.get(name, default) if isinstance(wanted, dict) else default
        if choice != "none":
            cells = rows.values[:, schema.features.index(name)]
            seen = abs(cells) < 1e100
            centre, spread = robust_scale(cells)
            seen &= abs(cells - centre) <= _WILD * spread
            if found := _fitted(cells[seen], rows.frequencies[seen], choice == "log", ratios):
                chosen[name] = found
    return Transforms(schema, chosen)


def _fitted(cells: Floats, weights: Floats, forced: bool, ratios: bool) -> Transform | None:
    """The transform that makes a column most Gaussian, if it is forced or clearly helps.

    Entities differ by `ratios`, which become differences of level only if the origin is zero.
    """
    values, index = np.unique(cells, return_inverse=True)
    if len(values) < (2 if forced else _FEWEST_VALUES):
        return None
    x = _quantiles(values, np.bincount(index, weights), min(_QUANTILES, len(cells)))
    trim = 0 if forced else max(1, len(x) // _TRIM)
    bulk = x[trim : len(x) - trim]
    spread = bulk.std()
    if not spread > 1e-100 + 1e-14 * abs(bulk).max():
        return None
    skew = (((bulk - bulk.mean()) / spread) ** 3).mean()
    if not forced and (abs(skew) < _STRONG_SKEW or len(cells) < _FEWEST_CELLS):
        return None

    # The origin is stored, so it lies beside the outermost values and is none of them.
    outermost = np.sort(cells)[:LEAST_ROWS] if skew > 0 else np.sort(cells)[-LEAST_ROWS:]
    edge = outermost.mean() - np.sign(skew) * np.ptp(outermost)
    end = x[0] if skew > 0 else x[-1]
    middle = x[len(x) // 4 : -len(x) // 4].mean()
    origins = np.array([edge if abs(edge - end) < spread else end, middle])
    if ratios and values[0] >= 0:
        origins = np.zeros(1)
    scales = _SCALES * spread
    scales = scales[scales >= min(np.quantile(np.diff(values), 0.25), spread) * 0.999]
    z = (bulk - origins[:, None, None]) / scales[:, None]
    y, slopes = np.arcsinh(z), -np.log(np.hypot(z, 1) * scales[:, None]).mean(axis=2)
    i, j = np.unravel_index((slopes - np.log(y.std(axis=2))).argmax(), slopes.shape)
    gain = slopes[i, j] + _mixture_fit(y[i, j]) - _mixture_fit(bulk)
    return Transform(float(origins[i]), float(scales[j])) if forced or gain > _CLEAR_GAIN else None


def _quantiles(values: Floats, counts: Array, size: int) -> Floats:
    """Evenly spaced ones. Where the distinct `values` are few, each is spread to its neighbours."""
    if counts.max() > _POINT_MASS * counts.sum() and len(values) > _MANY_VALUES:
        counts[counts.argmax()] = np.median(counts)
    steps, levels = np.append(0, counts.cumsum()) / counts.sum(), (np.arange(size) + 0.5) / size
    if len(values) >= size:
        return np.asarray(values[steps.searchsorted(levels) - 1])
    edges = [1.5 * values[0] - values[1] / 2], (values[1:] + values[:-1]) / 2, values[-1:]
    return np.asarray(np.interp(levels, steps, np.concatenate(edges)))


def _mixture_fit(x: Floats) -> float:
    """How well one or three Gaussians fit a sorted column, in nats a row by BIC.

    This is the rival to beat: unequal clusters are skewed too, and need no transform.
    """
    rows, variance, diagonal = Rows(x[:, None], Schema.unnamed(1)), x.var(), STRUCTURES["diag"]
    means = rows.values[(_STARTS * len(x)).astype(int)]
    three = Mixture.assemble(np.full(3, 1 / 3), means, np.full((3, 1), variance / 9), diagonal, {})
    objective = Objective(diagonal, np.array([1e-3 * variance]), 0.01)  # so that none collapses
    for _ in range(_EM_STEPS):
        three = objective.maximize(rows.statistics(three))
    by_three = (rows.statistics(three).log_likelihood - 3 * np.log(len(x))) / len(x)
    return float(max(by_three, -np.log(2 * np.pi * np.e * variance) / 2))
