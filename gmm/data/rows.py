"""Training rows, in memory or in partitions, and the two things done with them: sum and sample."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from gmm import threads
from gmm.arrays import Array, Floats
from gmm.data.caching import cached_property
from gmm.data.schema import Schema, refuse_infinity
from gmm.errors import DataError

T = TypeVar("T")
S = TypeVar("S", covariant=True)


class Summing(Protocol[S]):
    """A model whose statistics of two sets of rows add."""

    @property
    def block_size(self) -> int: ...

    def statistics(self, rows: Array, weights: Floats | None, first_row: int) -> S: ...


class Partitioned(ABC):
    """Rows that are visited a partition at a time, wherever those live."""

    schema: Schema

    @abstractmethod
    def map(self, work: Callable[["Rows"], T]) -> Iterable[T]:
        """`work` of every partition, always in the same order. It may run in another process."""

    @abstractmethod
    def derive(self, change: Callable[["Rows"], "Rows"]) -> "Partitioned":
        """These rows with `change` applied to each partition, once."""

    def statistics(self, model: Summing[T]) -> T:
        """The E-step: the sum of the model's statistics over all rows."""
        parts: Iterable[T] = self.map(operator.methodcaller("statistics", model))
        return functools.reduce(operator.add, parts)

    @cached_property
    def size(self) -> tuple[int, float]:
        """The number of rows, and their total weight."""
        sizes = list(self.map(operator.attrgetter("size")))
        return sum(n for n, _ in sizes), sum(weight for _, weight in sizes)

    def draw(self, n: int, seed: int) -> "Rows":
        """A fair sample of about n rows, or all of them if there are no more.

        Rows that say nothing (no weight, or no cell) are left out. Weights keep their proportions,
        but come to at least 1 a row, since each row is at least one observation.
        """
        n_rows, total = self.size
        if not total:
            raise DataError("there are no rows to fit" if not n_rows else "every weight is zero")
        rate = n / total if n_rows > n else None
        sample = Rows.concatenate(list(self.map(operator.methodcaller("thinned", rate, seed))))
        if not len(sample):
            raise DataError("every cell is missing")
        if sample.weights is not None and (mean := sample.weights.mean()) < 1:
            return sample.weighted(sample.weights / mean)
        return sample


@dataclass(frozen=True, eq=False)
class Rows(Partitioned):
    """Rows in memory: one partition."""

    values: Array  # (n, columns)
    schema: Schema
    weights: Floats | None = None  # frequencies
    groups: Array | None = None  # rows with one label are not independent
    first_row: int = 0  # where this partition starts among all rows

    @classmethod
    def of(cls, X: Any, schema: Schema | None, weights: Any = None, groups: Any = None) -> "Rows":
        """Callers' input, checked."""
        schema = schema or Schema.of(X)
        if not schema.features:
            raise DataError("the rows have no columns")
        values = schema.encode(X)
        if weights is not None:
            weights = _checked_weights(weights, len(values))
        if groups is not None and (groups := np.asarray(groups)).shape != (len(values),):
            raise DataError(f"groups must hold one label for each of the {len(values)} rows")
        return cls(values, schema, weights, groups)

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        first = parts[0]
        if len(parts) == 1:
            return first
        plain = all(part.weights is None for part in parts)
        return cls(
            np.concatenate([part.values for part in parts]),
            first.schema,
            None if plain else np.concatenate([part.frequencies for part in parts]),
            None if first.groups is None else np.concatenate([part.groups for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: Array | slice) -> "Rows":
        weights = None if self.weights is None else self.weights[at]
        groups = None if self.groups is None else self.groups[at]
        return Rows(self.values[at], self.schema, weights, groups)

    @property
    def frequencies(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def size(self) -> tuple[int, float]:
        return len(self), float(len(self) if self.weights is None else self.weights.sum())

    def weighted(self, weights: Floats) -> "Rows":
        return Rows(self.values, self.schema, weights, self.groups, self.first_row)

    def holding(self, values: Array) -> "Rows":
        return Rows(values, self.schema, self.weights, self.groups, self.first_row)

    def map(self, work: Callable[["Rows"], T]) -> Iterable[T]:
        return [work(self)]

    def derive(self, change: Callable[["Rows"], "Rows"]) -> "Rows":
        return change(self)

    def statistics(self, model: Summing[T]) -> T:
        def work(at: slice) -> T:
            weights = None if self.weights is None else self.weights[at]
            return model.statistics(self.values[at], weights, self.first_row + at.start)

        if len(self) <= model.block_size:
            return work(slice(0, None))
        return functools.reduce(operator.add, threads.map_blocks(work, len(self), model.block_size))

    def thinned(self, rate: float | None, seed: int) -> "Rows":
        """Each row with probability weight × `rate`, reweighted to match; None keeps them all."""
        if self.values.dtype.kind == "f" and len(self):
            ends = np.fmin.reduce(self.values, axis=None), np.fmax.reduce(self.values, axis=None)
            if np.isinf(ends).any():
                refuse_infinity(self.values, self.schema.features, self.first_row)
        rng = np.random.default_rng([seed, self.first_row])
        if rate is None:
            sample = self if self.weights is None else self[self.weights > 0]
        elif self.weights is None:
            count = int(len(self) * rate + rng.random())
            sample = self[np.sort(rng.choice(len(self), min(count, len(self)), replace=False))]
        else:
            sample = self[rng.random(len(self)) < self.weights * rate]
            sample = sample.weighted(np.maximum(sample.frequencies * rate, 1))
        sample = sample.holding(sample.values.astype(np.float64, copy=False))
        return sample[np.flatnonzero(~np.isnan(sample.values).all(axis=1))]


def _checked_weights(given: Any, n_rows: int) -> Floats:
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise DataError("sample_weight must be a list of numbers") from None
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight must hold one number for each of the {n_rows} rows")
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights < 1e30)))):
        row = int(bad[0])
        raise DataError(f"row {row}: sample_weight must be from 0 to 1e30, not {weights[row]}", row)
    return weights
