"""Choose the number of components and the structure. Each candidate starts from a neighbour."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gmm.fitting.em import State
from gmm.fitting.search import starts, strategy
from gmm.fitting.search.moves import Search
from gmm.fitting.selection.criteria import Criterion, Rating
from gmm.model.mixture import Mixture
from gmm.model.structures import Structure

_SMALL = 5  # below this size, one more component often pays only together with the next
# Effort goes by rank. Most candidates get one M-step; EM seldom lifts one by more places than
_CONTENDERS = 16  # this, and so many are run to their optimum,
_PARENTS = 3  # so many are split and merged into the sizes beside them,
_FINALISTS = 2  # and so many are searched for as if they had been asked for.

Move = Callable[[Search, State], State]


@dataclass(frozen=True)
class Candidate:
    n_components: int
    covariance_type: str
    n_parameters: int
    value: float  # of the criterion
    chosen: bool


class _Cell(NamedTuple):
    structure: Structure
    k: int


class _Entry(NamedTuple):
    states: list[State]  # one for each of the criterion's training sets
    rating: Rating

    @property
    def mixture(self) -> Mixture:
        return self.states[0].mixture


class SizeSearch:
    """A table of the best mixture found so far for each structure and size."""

    def __init__(
        self, criterion: Criterion, searches: Sequence[Search], structures: Sequence[Structure]
    ) -> None:
        """There is one search for each of the criterion's training sets."""
        self._criterion, self._structures = criterion, structures
        self._searches = {each: [search.under(each) for search in searches] for each in structures}
        self._widest = max(structures, key=lambda each: each.n_parameters(9, 9))
        self._thorough, self._free = searches[0].thorough, not searches[0].method
        self._single = [search.single() for search in self._searches[self._widest]]
        self._table: dict[_Cell, _Entry] = {}
        self._settled, self._expanded, self._searched = set[_Cell](), set[_Cell](), set[_Cell]()

    def among(self, sizes: Sequence[int]) -> tuple[Mixture, list[Candidate]]:
        """The best mixture of one of the `sizes`, and the table of candidates."""
        states = self._single
        for k in sorted(sizes):
            cell = _Cell(self._widest, k)
            self._enter(cell, functools.partial(strategy.best, k=k), states)
            self._searched.add(cell)
            self._spread(k)
            states = self._table[cell].states
        self._refine(sizes)
        return self._outcome()

    def up_to(self, most: int, careful: bool) -> tuple[Mixture, list[Candidate]]:
        """Climb in strides until that stops paying, then descend past the best one at a time.

        A `careful` search runs each size to its optimum, and goes further beyond the best.
        """
        self._careful = careful
        self._share(1, self._single)
        k, climbed = 1, [1]
        while k < most:
            patience = 2 + (k < _SMALL) if careful else 1
            if sum(size > self._leader.k for size in climbed) >= patience:
                break
            k = min(most, k + max(1, k // 2))
            self._step(climbed[-1], k)
            climbed.append(k)
        above = climbed[min(climbed.index(self._leader.k) + 1, len(climbed) - 1)]
        self._descend(above)
        if careful and self._free:
            self._double_check(most)
        self._refine(range(1, most + 1))
        return self._outcome()

    def _descend(self, above: int) -> None:
        k = above - 1
        while k > 1 and k >= self._leader.k - 1:
            self._step(above, k)
            above, k = k, k - 1 - k // 24

    def _double_check(self, most: int) -> None:
        """Look for a size that the climb stopped short of, and for components to spare."""
        # Clusters in a lattice pay only once nearly all are found.
        k = starts.evident_size(self._searches[self._widest][0].points, most)
        if k not in (1, self._leader.k):
            far = _Cell(self._widest, k)
            self._improve(far, lambda s, _: s.start("agglomerative", k), self._leader)
        while not self._thorough and (cell := self._next([self._leader], self._searched, 1)):
            before = self._loss(cell)
            self._enter(
                cell,
                functools.partial(strategy.split_and_merge, patience=strategy.ONE_ROUND),
                self._table[cell].states,
            )
            if self._loss(cell) < before - self._criterion.nat:
                self._descend(cell.k)

    def _step(self, start: int, k: int) -> None:
        """Go from one size to another, under the structure that leads and under the widest."""

        def move(search: Search, state: State) -> State:
            state = search.refit(state, k) if self._careful else search.resize(state, k)
            # What a split is worth under a shared covariance shows only in the whole mixture.
            alone = self._free and search.structure.shared and len(self._structures) == 1
            return (
                strategy.split_and_merge(search, state, 2 if k < _SMALL else strategy.ONE_ROUND)
                if alone
                else state
            )

        for structure in dict.fromkeys([self._ranked(start)[0].structure, self._widest]):
            self._enter(_Cell(structure, k), move, self._table[_Cell(structure, start)].states)
        self._spread(k)

    def _spread(self, k: int) -> None:
        """Offer every structure the best partition into k, and one found in quite another way."""
        self._share(k, self._table[self._ranked(k)[0]].states)
        if self._free and (self._thorough or len(self._structures) > 1):
            searches = self._searches[self._widest]
            self._share(k, [each.start("agglomerative", k, steps=0) for each in searches])

    def _share(self, k: int, states: list[State]) -> None:
        for cell in (_Cell(structure, k) for structure in self._distinct(k)):
            if cell not in self._table or self._table[cell].states is not states:
                self._enter(cell, Search.convert, states)

    def _refine(self, sizes: Sequence[int]) -> None:
        """Spend more on the leading candidates, until those that lead have had it all."""
        while self._thorough or len(self._structures) > 1:
            ranked = self._ranked()
            far = 2 * max(ranked[0].k, 2)  # after one M-step, every component has much to gain
            if cell := self._next(ranked[:_CONTENDERS], self._settled, reaches=far):
                self._improve(cell, Search.resume, cell)
                self._settled.add(cell)
            elif cell := self._next(ranked[:_PARENTS], self._expanded, reaches=1):
                for size in sorted({cell.k - 1, cell.k + 1}.intersection(sizes) - {1}):
                    move = functools.partial(Search.refit, k=size)
                    self._improve(cell._replace(k=size), move, cell)
            elif cell := self._next(self._finalists, self._searched, reaches=1):
                self._improve(cell, functools.partial(strategy.best, k=cell.k), cell)
            else:
                break
        for cell in self._within_reach(self._finalists, 1) if self._thorough else ():
            self._enter(cell, strategy.restart, self._table[cell].states)

    @property
    def _finalists(self) -> list[_Cell]:
        if not self._thorough:
            return [self._leader]
        structure, k = self._leader
        beside = [_Cell(structure, k + 1), _Cell(structure, k - 1), _Cell(self._widest, k)]
        return list(dict.fromkeys(self._ranked()[:_FINALISTS] + beside))

    def _next(self, cells: Iterable[_Cell], done: set[_Cell], reaches: float) -> _Cell | None:
        """The first cell not yet `done` that may still overtake the leader; it is then done."""
        for cell in self._within_reach(cells, reaches):
            if cell not in done:
                done.add(cell)
                return cell
        return None

    def _within_reach(self, cells: Iterable[_Cell], reaches: float) -> list[_Cell]:
        leader = self._table[self._leader]
        limit = leader.rating.loss + reaches * self._criterion.reach(leader.mixture)
        return [cell for cell in cells if cell in self._table and self._loss(cell) <= limit]

    def _improve(self, cell: _Cell, move: Move, source: _Cell) -> None:
        """Enter a candidate. If none of its size was as good, the others may gain from it too."""
        rival = min(map(self._loss, self._ranked(cell.k)), default=math.inf)
        self._enter(cell, move, self._table[source].states)
        if self._loss(cell) < rival - self._criterion.nat:
            self._expanded.discard(cell)
            self._share(cell.k, self._table[cell].states)

    def _enter(self, cell: _Cell, move: Move, sources: list[State]) -> None:
        """Keep what `move` makes of the sources, if it is the cell's best so far."""
        states = list(map(move, self._searches[cell.structure], sources))
        rating = self._criterion([state.mixture for state in states])
        if cell not in self._table or rating.loss < self._loss(cell):
            self._table[cell] = _Entry(states, rating)
            self._settled.discard(cell)

    def _distinct(self, k: int) -> Sequence[Structure]:
        """The structures, but only the plainest of those that coincide if k or d is 1."""
        d = self._single[0].mixture.means.shape[1]
        if k > 1 and d > 1:
            return self._structures
        plainest_last = sorted(
            self._structures, key=lambda s: (s is self._widest, not s.projection, bool(s.alias))
        )
        return list({each.n_parameters(k, d): each for each in plainest_last}.values())

    def _loss(self, cell: _Cell) -> float:
        return self._table[cell].rating.loss

    def _ranked(self, k: int | None = None) -> list[_Cell]:
        return sorted((cell for cell in self._table if k in (None, cell.k)), key=self._loss)

    @property
    def _leader(self) -> _Cell:
        return min(self._table, key=self._loss)

    def _outcome(self) -> tuple[Mixture, list[Candidate]]:
        entries = sorted(self._table.values(), key=lambda entry: entry.mixture.n_parameters)
        winner = entries[self._criterion.choose([entry.rating for entry in entries])]
        table = [
            Candidate(k, structure.name, e.mixture.n_parameters, e.rating.value, e is winner)
            for (structure, k), e in self._table.items()
        ]
        table.sort(key=lambda row: (row.covariance_type, row.n_components))
        return winner.mixture, table
