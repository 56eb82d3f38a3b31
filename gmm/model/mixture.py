"""A Gaussian mixture as an immutable value."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gmm import threads
from gmm.arrays import Array, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema, refuse_infinity
from gmm.errors import CollapseError, DataError, OptionError
from gmm.kernels import linalg, passes
from gmm.kernels.gaps import by_lane
from gmm.kernels.layout import Packed
from gmm.model import covariance, parameters, univariate
from gmm.model.conditional import Conditionals, Moments, given_leading
from gmm.model.statistics import Statistics
from gmm.model.structures import STRUCTURES, Structure

_FLOAT64 = np.dtype(np.float64)
_EQUAL_WEIGHTS = np.empty(0)
_MOST_CONDITIONALS = 2**20  # cells × components held at a time
_NO_CELLS = np.empty((0, 0, 0))


class Scores(NamedTuple):
    log_density: Floats  # (n,)
    responsibilities: Floats  # (n, K)


class Mixture:
    """K Gaussians over d numeric columns, each with a distribution for every categorical column.

    Parameters
    ----------
    weights : (K,)
        The components' probabilities.
    means : (K, d)
    covariances : (K, d, d)
        As in scikit-learn, (d, d) for "tied", (K, d) for "diag" and (K,) for "spherical".
    covariance_type : str
        "full", one of those three, or one of mclust's 14 codes. The covariances must obey it.
    categories : {position: (K, levels + 1)}, optional
        For each categorical column, its levels' probabilities, and last that of an unseen level.
    schema : Schema, optional
        Names the columns, so that DataFrames are matched by name.
    """

    weights: Floats
    means: Floats
    categories: Mapping[int, Floats]
    structure: Structure
    blocks: Floats  # the covariances in the form that all structures share
    log_determinants: Floats
    _whiteners: Floats

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        categories: Mapping[int, ArrayLike] | None = None,
        schema: Schema | None = None,
    ) -> None:
        given = parameters.checked(weights, means, covariances, covariance_type, categories or {})
        self._assign(*given)
        if schema is not None:
            expected = {j: table.shape[1] - 1 for j, table in self.categories.items()}
            if len(schema.features) != self.n_columns or schema.n_levels != expected:
                raise OptionError("the features and levels do not match the mixture's columns")
            vars(self)["schema"] = schema

    @classmethod
    def assemble(
        cls,
        weights: Floats,
        means: Floats,
        blocks: Floats,
        structure: Structure,
        categories: Mapping[int, Floats],
    ) -> Self:
        """A mixture from arrays that the package itself computed, without copies.

        Only their shapes are checked, when it first meets a row.
        """
        mixture = cls.__new__(cls)
        mixture._assign(weights, means, blocks, structure, categories)
        return mixture

    def _assign(
        self,
        weights: Floats,
        means: Floats,
        blocks: Floats,
        structure: Structure,
        categories: Mapping[int, Floats],
    ) -> None:
        blocks = np.asarray(blocks, np.float64)
        whiteners, log_determinants = covariance.whiten(blocks)
        if not linalg.usable(whiteners.reshape(len(blocks), -1), log_determinants):
            raise CollapseError(
                "a component's covariance is singular: a column is constant or repeats others, or "
                'the component has too few distinct rows. Use regularization="auto" or a positive '
                "number, or fewer components"
            )
        means = np.ascontiguousarray(means, np.float64)
        for array in (weights, means, blocks, *categories.values()):
            array.setflags(write=False)
        vars(self).update(
            weights=weights,
            means=means,
            categories=categories,
            structure=structure,
            blocks=blocks,
            log_determinants=log_determinants,
            _whiteners=whiteners,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Mixture is immutable; build a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the parameters travel; the kernels' layout depends on the receiving processor."""
        parts = (self.weights, self.means, self.blocks, self.structure, self.categories)
        return Mixture.assemble, parts, {"schema": self.schema, "log_weights": self.log_weights}

    def __repr__(self) -> str:
        k, d = self.means.shape
        return f"<Mixture of {k} {self.covariance_type} components in {d} dimensions>"

    @cached_property
    def covariances(self) -> Floats:
        covariances = self.structure.from_blocks(self.blocks, self.n_components).copy()
        covariances.setflags(write=False)
        return covariances

    @cached_property
    def log_weights(self) -> Floats:
        """What the E-step adds to each component's log-density."""
        return np.log(np.maximum(self.weights, 1e-300))

    @property
    def covariance_type(self) -> str:
        return self.structure.name

    @property
    def n_components(self) -> int:
        return len(self.weights)

    @property
    def n_columns(self) -> int:
        return int(self.means.shape[1]) + len(self.categories)

    @property
    def n_parameters(self) -> int:
        k, d = self.means.shape
        levels = sum(max(table.shape[1] - 2, 0) for table in self.categories.values())
        return int(k - 1 + k * (d + levels) + self.structure.n_parameters(k, d))

    @cached_property
    def schema(self) -> Schema:
        names = Schema.unnamed(self.n_columns).features
        sizes = {names[j]: table.shape[1] - 1 for j, table in self.categories.items()}
        return Schema(names, {name: tuple(map(str, range(size))) for name, size in sizes.items()})

    @property
    def numeric(self) -> Integers:
        """The positions in a row of the columns that `means` describes."""
        return self.packed.columns[: self.means.shape[1]]

    @property
    def variances(self) -> Floats:
        """Each component's variance in each numeric column, (K, d)."""
        return np.broadcast_to(covariance.variances(self.blocks), self.means.shape)

    @cached_property
    def precisions(self) -> Floats:
        """The inverse covariances, as blocks."""
        return covariance.precisions(self._whiteners)

    @property
    def distances(self) -> Floats:
        """[k, l] is the squared Mahalanobis distance of mean l under component k."""
        offsets, precisions = self.means[None] - self.means[:, None], self.precisions
        pulled = offsets * precisions[:, None] if self.structure.diagonal else offsets @ precisions
        distances: Floats = (pulled * offsets).sum(axis=2)
        return distances

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, but for the schema, as plain values."""
        return {
            "weights": self.weights.tolist(),
            "means": self.means.tolist(),
            "covariances": self.covariances.tolist(),
            "covariance_type": self.covariance_type,
            "categories": {str(j): table.tolist() for j, table in self.categories.items()},
        }

    def reordered(self, order: Integers, schema: Schema | None = None) -> "Mixture":
        """The mixture of the components in `order`, numbered in that order."""
        blocks = self.blocks[order] if len(self.blocks) > 1 else self.blocks
        categories = {j: table[order] for j, table in self.categories.items()}
        weights = self.weights[order]
        if len(order) < self.n_components:
            weights /= weights.sum()
        result = self.assemble(weights, self.means[order], blocks, self.structure, categories)
        vars(result)["schema"] = schema or self.schema
        return result

    def by_mean(self) -> "Mixture":
        """In canonical order. Where means differ only by rounding, the next column decides."""
        scores = (self.means - self.means[0]) / np.sqrt(self.variances.min(axis=0))
        keys = np.hstack([scores, *(-table for table in self.categories.values())])
        return self.reordered(np.lexsort(keys.round(6).T[::-1]))

    def heaviest_first(self) -> "Mixture":
        return self.reordered(np.argsort(-self.weights, kind="stable"))

    def with_log_weights(self, log_weights: Floats) -> "Mixture":
        """These components, weighted otherwise in the E-step. The weights need not sum to 1."""
        parts = (self.weights, self.means, self.blocks, self.structure, self.categories)
        result = self.assemble(*parts)
        vars(result)["log_weights"] = np.reshape(log_weights, self.weights.shape).astype(float)
        return result

    def marginal(self, columns: Sequence[str | int] | str | int) -> "Mixture":
        """The distribution of some `columns`, given by name or position, in that order."""
        positions = self._positions([columns] if np.ndim(columns) == 0 else columns)
        return self._of_columns(positions, self.weights, *self._gaussians(positions))

    def conditional(self, given: Mapping[str | int, Any]) -> "Mixture":
        """The distribution of the other columns, given a number or a level for some.

        `given` maps columns, by name or position, to their values.
        """
        if not given:
            return self
        known = self._positions(list(given))
        others = [j for j in range(self.n_columns) if j not in known]
        if not others:
            raise OptionError("every column is given, so none is left to describe")
        margin = self.marginal(known)
        row = margin.matrix(dict(zip(margin.schema.features, given.values(), strict=True)))
        if len(row) != 1 or np.isnan(row).any():
            raise DataError("each given column needs one value; leave out those that are missing")
        gaussians = given_leading(*self._gaussians(known + others), row[0, margin.numeric])
        return self._of_columns(others, margin.score(row).responsibilities[0], *gaussians)

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x) for a mixture of one numeric column, in the shape of `x`."""
        return univariate.cdf(x, *self._univariate())

    def quantile(self, q: ArrayLike) -> Floats:
        """The inverse of `cdf`, in the shape of `q`, whose values lie from 0 to 1."""
        return univariate.quantile(q, *self._univariate())

    def _univariate(self) -> tuple[Floats, Floats, Floats]:
        if self.n_columns != 1 or self.categories:
            raise OptionError("this needs a mixture of one numeric column; take marginal(column)")
        return self.weights, self.means[:, 0], np.sqrt(self.variances[:, 0])

    def _positions(self, columns: Any) -> list[int]:
        names, positions = self.schema.features, []
        for column in columns:
            if isinstance(column, str):
                positions += Schema((column,)).locate(names)
            elif np.issubdtype(type(column), np.integer) and -len(names) <= column < len(names):
                positions.append(int(column) % len(names))
            else:
                raise OptionError(f"{column!r} is neither a name nor a position below {len(names)}")
        if not 0 < len(set(positions)) == len(positions):
            raise OptionError("name at least one column, and each only once")
        return positions

    def _gaussians(self, positions: list[int]) -> tuple[Floats, Floats]:
        """The means and blocks of the numeric columns among `positions`."""
        at = self.numeric.searchsorted([j for j in positions if j not in self.categories])
        blocks = self.blocks[:, at]
        return self.means[:, at], blocks if self.structure.diagonal else blocks[:, :, at]

    def _of_columns(
        self, positions: list[int], weights: Floats, means: Floats, blocks: Floats
    ) -> "Mixture":
        structure = STRUCTURES[self.structure.of_margins or self.structure.name]
        tables = {i: self.categories[j] for i, j in enumerate(positions) if j in self.categories}
        names, levels = tuple(self.schema.features[j] for j in positions), self.schema.levels
        result = self.assemble(weights, means, blocks, structure, tables)
        vars(result)["schema"] = Schema(names, {x: levels[x] for x in names if x in levels})
        return result

    def score(self, X: Any) -> Scores:
        """Log-densities (n,) and responsibilities (n, K) of the rows X (n, columns), in one pass.

        Missing cells (NaN) are marginalised.
        """
        return tuple.__new__(Scores, self.evaluate(X)[:2])  # as Scores(...), sooner

    def matrix(self, X: Any) -> Array:
        """Rows as a matrix with this mixture's columns: the check before every kernel."""
        if type(X) is np.ndarray and X.dtype == _FLOAT64 and X.shape[1:] == self._row_shape:
            return X
        return self.schema.encode(X)

    def evaluate(self, X: Any) -> tuple[Floats, Floats, int]:
        """`score`, with the number of missing cells."""
        return self._evaluate(self.matrix(X), _NO_CELLS)

    def _evaluate(self, rows: Array, cells: Floats) -> tuple[Floats, Floats, int]:
        n = len(rows)
        log_density, shares = np.empty(n), np.empty((n, len(self.weights)))
        if n <= self.block_size or len(cells):
            return log_density, shares, self._run(passes.score, rows, 0, log_density, shares, cells)

        def work(at: slice) -> int:
            return self._run(passes.score, rows[at], at.start, log_density[at], shares[at], cells)

        return log_density, shares, sum(threads.map_blocks(work, n, self.block_size))

    def statistics(
        self, rows: Array, weights: Floats | None = None, first_row: int = 0
    ) -> Statistics:
        """The E-step for `rows` (n, columns) of frequencies `weights` (n,), on this thread."""
        rows = self.matrix(rows)
        if weights is None:
            weights = _EQUAL_WEIGHTS
        elif (weights := np.asarray(weights, np.float64)).shape != (len(rows),):
            raise DataError(f"weights must hold one number for each of the {len(rows)} rows")
        k, d = self.means.shape
        diagonal, side = self.structure.diagonal, -(-(d + 1) // 3) * 3
        sizes = [table.shape[1] for table in self.categories.values()]
        moments = np.empty((k, 2 if diagonal else side, side))
        levels, total = np.empty((sum(sizes), k)), np.empty(1)
        self._run(passes.accumulate, rows, first_row, weights, moments, levels, total)
        last, squares = (
            (moments[:, 1], moments[:, 0, :d]) if diagonal else (moments[:, d], moments[:, :d, :d])
        )
        tables = np.split(levels.T, np.cumsum(sizes)[:-1], axis=1) if sizes else []
        by_column = dict(zip(self.categories, tables, strict=True))
        return Statistics(float(total[0]), self.means, last[:, d], last[:, :d], squares, by_column)

    def conditionals(self, values: Floats) -> Conditionals:
        """The distribution of each missing numeric cell, given the rest of its row."""
        values = self.matrix(values)
        rows, columns = np.nonzero(np.isnan(values[:, self.numeric]))
        cells = np.empty((len(rows), 3, self.n_components))
        log_density, shares, _ = self._evaluate(values, cells)
        means, variances, log_volumes = cells.transpose(1, 0, 2)
        return Conditionals(
            log_density, shares, rows, self.numeric[columns], means, variances, log_volumes
        )

    def batches(self, values: Array) -> Iterator[slice]:
        """Runs of rows small enough for their conditionals to be held at once."""
        if np.isinf(values).any():
            refuse_infinity(values, self.schema.features)
        size = max(1, _MOST_CONDITIONALS // (self.n_components * self.n_columns))
        return threads.blocks(len(values), size)

    def _run(self, kernel: Callable[..., int], rows: Array, first_row: int, *arguments: Any) -> int:
        """Run one of the passes over `rows` with this mixture; return the number of gaps."""
        if rows.dtype != _FLOAT64:
            rows = rows.astype(np.float64)
        missing = kernel(rows, self.packed, *arguments)
        if missing == passes.NEEDS_PRECISIONS:
            missing = kernel(rows, self.packed_with_precisions, *arguments)
        if missing == passes.INFINITE:
            refuse_infinity(rows, self.schema.features, first_row)
        return missing

    def sample(
        self, n: int, seed: int | np.random.Generator | None = None
    ) -> tuple[Floats, Integers]:
        """Draw rows (n, columns), and the component (n,) of each. A `seed` repeats the draw."""
        if n < 0:
            raise OptionError(f"cannot draw {n} rows")
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(n, self.weights / self.weights.sum())
        rows = np.empty((n, self.n_columns))
        for k, own in enumerate(np.split(rows, counts.cumsum()[:-1])):
            noise = rng.standard_normal((len(own), self.means.shape[1]))
            block = self.blocks[min(k, len(self.blocks) - 1)]
            noise = (
                noise * np.sqrt(block) if block.ndim == 1 else noise @ np.linalg.cholesky(block).T
            )
            own[:, self.numeric if self.categories else slice(None)] = self.means[k] + noise
            for j, table in self.categories.items():
                known = table[k, :-1]
                own[:, j] = rng.choice(len(known), len(own), p=known / known.sum())
        order = rng.permutation(n)
        return rows.take(order, axis=0), np.repeat(np.arange(len(counts)), counts)[order]

    def impute(self, X: Any) -> tuple[Floats, Floats]:
        """Fill each missing cell with its conditional mean, or its likeliest level.

        Returns the rows and each cell's standard deviation: 0 if observed, NaN for a filled level.
        """
        return self.fill(X)

    def fill(self, values: Array, moments: Moments | None = None) -> tuple[Floats, Floats]:
        """`impute`, in which `moments` can restate each cell's means and variances."""
        filled = self.matrix(values).astype(np.float64)
        deviations = np.zeros(filled.shape)
        for batch in self.batches(filled):
            given = self.conditionals(filled[batch])
            given.fill(filled[batch], deviations[batch], self.categories, moments)
        return filled, deviations

    @cached_property
    def block_size(self) -> int:
        k, d = self.means.shape
        return threads.block_size(threads.work_per_row(k, d, self.structure.diagonal))

    @cached_property
    def _row_shape(self) -> tuple[int]:
        return (self.n_columns,)

    @cached_property
    def packed(self) -> Packed:
        """As kernels take it. They check nothing, so their rows must come from `matrix`."""
        k, d = self.means.shape
        positions = _column_layout(d, tuple((j, t.shape[1]) for j, t in self.categories.items()))
        block = (d,) if self.structure.diagonal else (d, d)
        if (
            self.weights.shape != (k,)
            or not all(0 <= j < self.n_columns for j in self.categories)
            or self.blocks.shape not in ((k, *block), (1, *block))
            or not k
            or any(len(table) != k or not table.size for table in self.categories.values())
        ):
            raise OptionError("the shapes of the mixture's parameters do not agree")
        log_levels = np.empty((0, k))
        if tables := list(self.categories.values()):
            log_levels = np.ascontiguousarray(np.log(np.hstack(tables)).T, np.float64)
        offsets = self.log_weights - 0.5 * (self.log_determinants + d * math.log(2 * math.pi))
        return Packed(positions, self.means, self._whiteners, offsets, log_levels, _NO_CELLS)

    @cached_property
    def packed_with_precisions(self) -> Packed:
        stacked = by_lane(self.precisions, self.blocks, self.log_determinants, self.n_components)
        return self.packed._replace(precisions=stacked)


@functools.lru_cache(64)
def _column_layout(d: int, categorical: tuple[tuple[int, int], ...]) -> Integers:
    """`Packed.columns`, given each categorical column's position and size."""
    sizes = dict(categorical)
    numeric = [j for j in range(d + len(sizes)) if j not in sizes]
    layout = np.array([*numeric, *sizes, *np.cumsum([0, *sizes.values()])], np.int64)
    layout.setflags(write=False)
    return layout
