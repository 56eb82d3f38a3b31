"""Partitions that stay on the workers of a Dask cluster."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, chain
from typing import Any, TypeVar

from dask.sizeof import sizeof

from gmm import threads
from gmm.data.rows import Partitioned, Rows, Summing
from gmm.data.schema import Schema

T = TypeVar("T")

_GATHERED = 64  # tasks whose results the client holds at once


class Distributed(Partitioned):
    """Each of `shards` is the future of a list of partitions.

    When a worker dies, Dask computes its shards again. Results are read in the order of the shards,
    so where and when each was computed cannot change a sum.
    """

    def __init__(self, client: Any, shards: Sequence[Any], schema: Schema) -> None:
        self.schema, self._client, self._shards = schema, client, shards

    @classmethod
    def of(cls, client: Any, shards: Sequence[Any], schema: Schema) -> "Distributed":
        """Shards whose partitions do not yet know where they start."""
        sizes = [sum(lengths) for lengths in cls(client, shards, schema)._results(_visit, work=len)]
        starts = [0, *accumulate(sizes[:-1])]
        return cls(client, client.map(_numbered, shards, starts, pure=False), schema)

    def map(self, work: Callable[[Rows], T]) -> Iterator[T]:
        return chain.from_iterable(self._results(_visit, work=work))

    def derive(self, change: Callable[[Rows], Rows]) -> "Distributed":
        shards = self._client.map(_derived, self._shards, change=change, pure=False)
        return Distributed(self._client, shards, self.schema)

    def statistics(self, model: Summing[T]) -> T:
        """One sum a shard travels."""
        sums: Iterator[list[T]] = self._results(_summed, model=model)
        return reduce(operator.add, chain.from_iterable(sums))

    def _results(self, task: Callable[..., T], **arguments: Any) -> Iterator[T]:
        results = self._client.map(task, self._shards, pure=False, **arguments)
        try:
            for start in range(0, len(results), _GATHERED):
                yield from self._client.gather(results[start : start + _GATHERED])
        finally:  # the client keeps a failed task's exception, whose traceback would keep the rows
            for result in results:
                result.release()


def _visit(shard: list[Rows], work: Callable[[Rows], T]) -> list[T]:
    with threads.serial():  # how many tasks run at once is the worker's decision
        return [work(rows) for rows in shard if len(rows)]


def _summed(shard: list[Rows], model: Summing[T]) -> list[T]:
    parts = _visit(shard, lambda rows: rows.statistics(model))
    return [reduce(operator.add, parts)] if parts else []


def _derived(shard: list[Rows], change: Callable[[Rows], Rows]) -> list[Rows]:
    """Apart from `_visit`, since Dask expects tasks of one name to take equally long."""
    return _visit(shard, change)


def _numbered(shard: list[Rows], first_row: int) -> list[Rows]:
    starts = accumulate(map(len, shard), initial=first_row)
    return [replace(rows, first_row=start) for rows, start in zip(shard, starts, strict=False)]


def _nbytes(rows: Rows) -> int:
    return sum(x.nbytes for x in (rows.values, rows.weights, rows.groups) if x is not None)


# Dask sends a task to its data, and spills a worker's memory, by what it takes the data to weigh.
sizeof.register(Rows, _nbytes)
