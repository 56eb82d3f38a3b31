"""Rows whose statistics are amended after every pass, so that EM itself need not know."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from gmm.mixture import Mixture
from gmm.rows import Partitioned, Rows
from gmm.statistics import Statistics

T = TypeVar("T")


class Adjusted(Partitioned):
    def __init__(self, rows: Rows, adjust: Callable[[Statistics, Mixture], Statistics]) -> None:
        self.schema, self._rows, self._adjust = rows.schema, rows, adjust

    def map(self, work: Callable[[Rows], T]) -> Iterable[T]:
        return self._rows.map(work)

    def statistics(self, mixture: Mixture) -> Statistics:
        return self._adjust(self._rows.statistics(mixture), mixture)
