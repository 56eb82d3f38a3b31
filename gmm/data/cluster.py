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
    """Each of `shares` is the future of a list of partitions.

    When a worker dies, Dask computes its shares again. Results are read in the order of the shares,
    so where and when each was computed cannot change a sum.
    """

    def __init__(self, client: Any, shares: Sequence[Any], schema: Schema) -> None:
        self.schema, self._client, self._shares = schema, client, shares

    @classmethod
    def of(cls, client: Any, shares: Sequence[Any], schema: Schema) -> "Distributed":
        """Shares whose partitions do not yet know where they start."""
        sizes = [sum(lengths) for lengths in cls(client, shares, schema)._results(_visit, work=len)]
        starts = [0, *accumulate(sizes[:-1])]
        return cls(client, client.map(_numbered, shares, starts, pure=False), schema)

    def map(self, work: Callable[[Rows], T]) -> Iterator[T]:
        return chain.from_iterable(self._results(_visit, work=work))

    def derive(self, change: Callable[[Rows], Rows]) -> "Distributed":
        shares = self._client.map(_derived, self._shares, change=change, pure=False)
        return Distributed(self._client, shares, self.schema)

    def statistics(self, model: Summing[T]) -> T:
        """One sum a share travels."""
        sums: Iterator[list[T]] = self._results(_summed, model=model)
        return reduce(operator.add, chain.from_iterable(sums))

    def _results(self, task: Callable[..., T], **arguments: Any) -> Iterator[T]:
        results = self._client.map(task, self._shares, pure=False, **arguments)
        try:
            for start in range(0, len(results), _GATHERED):
                yield from self._client.gather(results[start : start + _GATHERED])
        finally:  # the client keeps a failed task's exception, whose traceback would keep the rows
            for result in results:
                result.release()


def _visit(share: list[Rows], work: Callable[[Rows], T]) -> list[T]:
    with threads.serial():  # how many tasks run at once is the worker's decision
        return [work(rows) for rows in share if len(rows)]


def _summed(share: list[Rows], model: Summing[T]) -> list[T]:
    parts = _visit(share, lambda rows: rows.statistics(model))
    return [reduce(operator.add, parts)] if parts else []


def _derived(share: list[Rows], change: Callable[[Rows], Rows]) -> list[Rows]:
    """Apart from `_visit`, since Dask expects tasks of one name to take equally long."""
    return _visit(share, change)


def _numbered(share: list[Rows], first_row: int) -> list[Rows]:
    starts = accumulate(map(len, share), initial=first_row)
    return [replace(rows, first_row=start) for rows, start in zip(share, starts, strict=False)]


def _nbytes(rows: Rows) -> int:
    return sum(x.nbytes for x in (rows.values, rows.weights, rows.groups) if x is not None)


# Dask sends a task to its data, and spills a worker's memory, by what it takes the data to weigh.
sizeof.register(Rows, _nbytes)
