"""Partitions that stay on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from dask.sizeof import sizeof

from gmm import threads
from gmm.rows import Partitioned, Rows
from gmm.schema import Schema

T = TypeVar("T")

_GATHERED = 64  # tasks whose results the client holds at once


class Distributed(Partitioned):
    """Each of `shares` is the future of a list of partitions.

    When a worker dies, Dask computes its shares again. Results are read in the order of the shares,
    so neither that nor the number of workers changes a sum.
    """

    def __init__(self, client: Any, shares: Sequence[Any], schema: Schema) -> None:
        self.schema, self._client, self._shares = schema, client, shares

    @classmethod
    def of(cls, client: Any, shares: Sequence[Any], schema: Schema) -> "Distributed":
        """Shares whose partitions do not yet know where they start."""
        sizes = [sum(lengths) for lengths in cls(client, shares, schema)._by_share(len)]
        starts = [0, *accumulate(sizes[:-1])]
        return cls(client, client.map(_numbered, shares, starts, pure=False), schema)

    def map(self, work: Callable[[Rows], T]) -> Iterator[T]:
        return (result for results in self._by_share(work) for result in results)

    def derive(self, change: Callable[[Rows], Rows]) -> "Distributed":
        shares = self._client.map(_derived, self._shares, change=change, pure=False)
        return Distributed(self._client, shares, self.schema)

    def _by_share(self, work: Callable[[Rows], T]) -> Iterator[list[T]]:
        results = self._client.map(_visit, self._shares, work=work, pure=False)
        for start in range(0, len(results), _GATHERED):
            yield from self._client.gather(results[start : start + _GATHERED])


def _visit(share: list[Rows], work: Callable[[Rows], T]) -> list[T]:
    with threads.serial():  # how many tasks run at once is the worker's decision
        return [work(rows) for rows in share if len(rows)]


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
