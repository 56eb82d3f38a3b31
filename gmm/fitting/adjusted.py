"""Rows whose statistics are amended after every pass, so that EM itself need not know."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from gmm.data.rows import Partitioned, Rows
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics

T = TypeVar("T")


class Adjusted(Partitioned):
    def __init__(
        self, rows: Partitioned, adjust: Callable[[Statistics, Mixture], Statistics]
    ) -> None:
        self.schema, self._rows, self._adjust = rows.schema, rows, adjust

    def map(self, work: Callable[[Rows], T]) -> Iterable[T]:
        return self._rows.map(work)

    def derive(self, change: Callable[[Rows], Rows]) -> "Adjusted":
        return Adjusted(self._rows.derive(change), self._adjust)

    def statistics(self, model: Any) -> Any:
        return self._adjust(self._rows.statistics(model), model)
