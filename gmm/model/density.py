"""A mixture's parameters as an immutable value, and the passes over rows that they define."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from gmm import threads
from gmm.arrays import Array, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema, refuse_infinity
from gmm.errors import CollapseError, DataError, OptionError
from gmm.kernels import linalg, passes
from gmm.kernels.layout import Packed
from gmm.kernels.missing import by_lane
from gmm.model import covariance
from gmm.model.conditional import Conditionals, Moments
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure

_FLOAT64 = np.dtype(np.float64)
_EQUAL_WEIGHTS = np.empty(0)
_NO_CELLS = np.empty((0, 0, 0))
_MOST_CONDITIONALS = 2**20  # cells × components held at a time


class Density:
    """What fitting and detection use of a `Mixture`, which adds the methods for callers."""

    weights: Floats  # (K,)
    means: Floats  # (K, d)
    blocks: Floats  # the covariances: (K or 1, d, d), or (K or 1, d) for a diagonal structure
    structure: Structure
    categories: Mapping[int, Floats]  # by position in a row, (K, levels + 1) probabilities
    log_determinants: Floats  # of the blocks
    _whiteners: Floats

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
        return self.assemble, parts, {"schema": self.schema, "log_weights": self.log_weights}

    @cached_property
    def log_weights(self) -> Floats:
        """What the E-step adds to each component's log-density."""
        return np.log(np.maximum(self.weights, 1e-300))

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

    def reordered(self, order: Integers, schema: Schema | None = None) -> Self:
        """The mixture of the components in `order`, numbered in that order."""
        blocks = self.blocks[order] if len(self.blocks) > 1 else self.blocks
        categories = {j: table[order] for j, table in self.categories.items()}
        weights = self.weights[order]
        if len(order) < self.n_components:
            weights /= weights.sum()
        result = self.assemble(weights, self.means[order], blocks, self.structure, categories)
        vars(result)["schema"] = schema or self.schema
        return result

    def by_mean(self) -> Self:
        """In canonical order. Where means differ only by rounding, the next column decides."""
        scores = (self.means - self.means[0]) / np.sqrt(self.variances.min(axis=0))
        keys = np.hstack([scores, *(-table for table in self.categories.values())])
        return self.reordered(np.lexsort(keys.round(6).T[::-1]))

    def heaviest_first(self) -> Self:
        return self.reordered(np.argsort(-self.weights, kind="stable"))

    def with_log_weights(self, log_weights: Floats) -> Self:
        """These components, weighted otherwise in the E-step. The weights need not sum to 1."""
        parts = (self.weights, self.means, self.blocks, self.structure, self.categories)
        result = self.assemble(*parts)
        vars(result)["log_weights"] = np.reshape(log_weights, self.weights.shape).astype(float)
        return result

    def matrix(self, X: Any) -> Array:
        """Rows as a matrix with this mixture's columns: the check before every kernel."""
        if type(X) is np.ndarray and X.dtype == _FLOAT64 and X.shape[1:] == self._row_shape:
            return X
        return self.schema.encode(X)

    def evaluate(self, X: Any) -> tuple[Floats, Floats, int]:
        """Log-densities (n,), responsibilities (n, K), and the number of missing cells."""
        return self._evaluate(self.matrix(X), _NO_CELLS)

    def _evaluate(self, rows: Array, cells: Floats) -> tuple[Floats, Floats, int]:
        n = len(rows)
        totals, parts = np.empty(n), np.empty((n, len(self.weights)))
        if n <= self.block_size or len(cells):
            return totals, parts, self._run(passes.score, rows, 0, totals, parts, cells)

        def work(at: slice) -> int:
            return self._run(passes.score, rows[at], at.start, totals[at], parts[at], cells)

        return totals, parts, sum(threads.map_blocks(work, n, self.block_size))

    def statistics(
        self, rows: Array, weights: Floats | None = None, first_row: int = 0
    ) -> Statistics:
        """The E-step for `rows` (n, columns) of frequencies `weights` (n,), on this thread."""
        rows = self.matrix(rows)
        if weights is None:
            weights = _EQUAL_WEIGHTS
        elif (weights := np.asarray(weights, np.float64)).shape != (len(rows),):
            raise DataError(f"weights must hold one number for each of the {len(rows)} rows")
        (k, d), diagonal = self.means.shape, self.structure.diagonal
        side = (d + 3) // 3 * 3  # see `passes.accumulate` for the layout
        moments, total = np.empty((k, 2 if diagonal else side, side)), np.empty(1)
        counts = np.empty(self.packed.log_levels.shape)
        self._run(passes.accumulate, rows, first_row, weights, moments, counts, total)
        last = moments[:, 1 if diagonal else d]
        squares = moments[:, 0, :d] if diagonal else moments[:, :d, :d]
        levels, start = {}, 0
        for j, table in self.categories.items():
            levels[j] = counts[start : (start := start + table.shape[1])].T
        return Statistics(total.item(), self.means, last[:, d], last[:, :d], squares, levels)

    def conditionals(self, values: Floats) -> Conditionals:
        """The distribution of each missing numeric cell, given the rest of its row."""
        values = self.matrix(values)
        rows, columns = np.nonzero(np.isnan(values[:, self.numeric]))
        cells = np.empty((len(rows), 3, self.n_components))
        log_density, responsibilities, _ = self._evaluate(values, cells)
        means, variances, log_volumes = cells.transpose(1, 0, 2)
        return Conditionals(
            log_density,
            responsibilities,
            rows,
            self.numeric[columns],
            means,
            variances,
            log_volumes,
        )

    def batches(self, values: Array) -> Iterator[slice]:
        """Runs of rows small enough for their conditionals to be held at once."""
        return threads.blocks(len(values), self._batch_size(values))

    def for_batches(self, work: Callable[[slice], None], values: Array) -> None:
        """Do `work` on each of the `batches`, on any thread."""
        deque(threads.map_blocks(work, len(values), self._batch_size(values)), maxlen=0)

    def _batch_size(self, values: Array) -> int:
        if np.isinf(values).any():  # here, since a batch does not know its rows' numbers
            refuse_infinity(values, self.schema.features)
        fitting = _MOST_CONDITIONALS // (self.n_components * self.n_columns)
        return min(max(fitting, 1), self.block_size)

    def _run(self, kernel: Callable[..., int], rows: Array, first_row: int, *arguments: Any) -> int:
        """Run one of the passes over `rows`, and return the number of missing cells."""
        if rows.dtype != _FLOAT64:
            rows = rows.astype(np.float64)
        missing = kernel(rows, self.packed, *arguments)
        if missing == passes.NEEDS_PRECISIONS:
            missing = kernel(rows, self.packed_with_precisions, *arguments)
        if missing == passes.INFINITE:
            refuse_infinity(rows, self.schema.features, first_row)
        return missing

    def fill(self, values: Array, moments: Moments | None = None) -> tuple[Floats, Floats]:
        """`Mixture.impute`, in which `moments` can restate each cell's means and variances."""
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
