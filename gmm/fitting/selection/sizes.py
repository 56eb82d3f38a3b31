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
_LARGE = 24  # from this size, neighbours differ so little that the descent skips some
# Effort goes by rank. Most candidates get one M-step, and EM seldom lifts one by more places.
_CONTENDERS = 16  # are run to their optimum, then split and merged into the sizes beside them
_FINALISTS = 2  # are searched for as if they had been asked for

Move = Callable[[Search, State], State]


@dataclass(frozen=True)
class Candidate:
    n_components: int
    covariance_type: str
    n_parameters: int
    value: float  # of the criterion
    chosen: bool


class _Model(NamedTuple):
    """A place in the table, as in mclust's table of BIC values."""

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
        self,
        criterion: Criterion,
        searches: Sequence[Search],
        structures: Sequence[Structure],
        careful: bool,
    ) -> None:
        """There is one search for each of the criterion's training sets.

        If `careful`, each size is run to its optimum, and the climb goes further past the best.
        """
        self._criterion, self._structures, self._careful = criterion, structures, careful
        self._searches = {each: [search.under(each) for search in searches] for each in structures}
        self._widest = max(structures, key=lambda each: each.n_parameters(9, 9))
        self._thorough = searches[0].thorough
        self._free = not searches[0].method  # to start in any way
        self._single = [search.single() for search in self._searches[self._widest]]
        self._table: dict[_Model, _Entry] = {}
        self._converged, self._expanded, self._searched = (
            set[_Model](),
            set[_Model](),
            set[_Model](),
        )

    def among(self, sizes: Sequence[int]) -> tuple[Mixture, list[Candidate]]:
        """The best mixture of one of the `sizes`, and the table of candidates."""
        states = self._single
        for k in sorted(sizes):
            model = _Model(self._widest, k)
            self._enter(model, functools.partial(strategy.best, k=k), states)
            self._searched.add(model)
            self._offer_partitions(k)
            states = self._table[model].states
        self._refine(sizes)
        return self._outcome()

    def up_to(self, most: int) -> tuple[Mixture, list[Candidate]]:
        """Climb in strides until that stops paying, then descend past the best one at a time."""
        self._offer(1, self._single)
        k, climbed = 1, [1]
        while k < most:
            patience = 2 + (k < _SMALL) if self._careful else 1
            if sum(size > self._leader.k for size in climbed) >= patience:
                break
            k = min(most, k + max(1, k // 2))
            self._step(climbed[-1], k)
            climbed.append(k)
        above = climbed[min(climbed.index(self._leader.k) + 1, len(climbed) - 1)]
        self._descend(above)
        if self._careful and self._free:
            self._double_check(most)
        self._refine(range(1, most + 1))
        return self._outcome()

    def _descend(self, above: int) -> None:
        k = above - 1
        while k > 1 and k >= self._leader.k - 1:
            self._step(above, k)
            above, k = k, k - 1 - k // _LARGE

    def _double_check(self, most: int) -> None:
        """Look for a size that the climb stopped short of, and for components to spare."""
        # Clusters in a lattice pay only once nearly all are found.
        k = starts.evident_size(self._searches[self._widest][0].points, most)
        if k not in (1, self._leader.k):
            far = _Model(self._widest, k)
            self._improve(far, lambda s, _: s.start("agglomerative", k, steps=5), self._leader)
        while not self._thorough and (model := self._next([self._leader], self._searched, 1)):
            before = self._loss(model)
            move = functools.partial(strategy.split_and_merge, patience=strategy.ONE_ROUND)
            self._enter(model, move, self._table[model].states)
            if self._loss(model) < before - self._criterion.nat:
                self._descend(model.k)

    def _step(self, start: int, k: int) -> None:
        """Go from one size to another, under the structure that leads and under the widest."""

        def move(search: Search, state: State) -> State:
            if self._careful:
                state = search.refit(state, k)
            else:
                state = search.resize(state, k, trial_steps=0)
            if not (self._free and search.structure.shared and len(self._structures) == 1):
                return state
            # Under a shared covariance, a split's gain shows only in the whole mixture.
            return strategy.split_and_merge(search, state, 2 if k < _SMALL else strategy.ONE_ROUND)

        for structure in dict.fromkeys([self._ranked(start)[0].structure, self._widest]):
            self._enter(_Model(structure, k), move, self._table[_Model(structure, start)].states)
        self._offer_partitions(k)

    def _offer_partitions(self, k: int) -> None:
        """Offer every structure the best partition into k, and one found in quite another way."""
        self._offer(k, self._table[self._ranked(k)[0]].states)
        if self._free and (self._thorough or len(self._structures) > 1):
            searches = self._searches[self._widest]
            self._offer(k, [each.start("agglomerative", k, steps=0) for each in searches])

    def _offer(self, k: int, states: list[State]) -> None:
        """Give every structure one M-step on the responsibilities of `states`."""
        for model in (_Model(structure, k) for structure in self._distinct(k)):
            if model not in self._table or self._table[model].states is not states:
                self._enter(model, Search.convert, states)

    def _refine(self, sizes: Sequence[int]) -> None:
        """Spend more on the leading candidates, until those that lead have had it all."""
        while self._thorough or len(self._structures) > 1:
            ranked = self._ranked()
            far = 2 * max(ranked[0].k, 2)  # after one M-step, every component has much to gain
            if model := self._next(ranked[:_CONTENDERS], self._converged, reaches=far):
                self._improve(model, Search.resume, model)
                self._converged.add(model)
            elif model := self._next(ranked[:_CONTENDERS], self._expanded, reaches=1):
                for size in sorted({model.k - 1, model.k + 1}.intersection(sizes) - {1}):
                    move = functools.partial(Search.refit, k=size)
                    self._improve(model._replace(k=size), move, model)
            elif model := self._next(self._finalists, self._searched, reaches=1):
                self._improve(model, functools.partial(strategy.best, k=model.k), model)
            else:
                break

    @property
    def _finalists(self) -> list[_Model]:
        if not self._thorough:
            return [self._leader]
        structure, k = self._leader
        beside = [_Model(structure, k + 1), _Model(structure, k - 1), _Model(self._widest, k)]
        return list(dict.fromkeys(self._ranked()[:_FINALISTS] + beside))

    def _next(self, models: Iterable[_Model], done: set[_Model], reaches: float) -> _Model | None:
        """The first model not yet `done` that may still overtake the leader; it is then done."""
        for model in self._within_reach(models, reaches):
            if model not in done:
                done.add(model)
                return model
        return None

    def _within_reach(self, models: Iterable[_Model], reaches: float) -> list[_Model]:
        leader = self._table[self._leader]
        limit = leader.rating.loss + reaches * self._criterion.reach(leader.mixture)
        return [model for model in models if model in self._table and self._loss(model) <= limit]

    def _improve(self, model: _Model, move: Move, source: _Model) -> None:
        """Enter a candidate. If none of its size was as good, the others may gain from it too."""
        rival = min(map(self._loss, self._ranked(model.k)), default=math.inf)
        self._enter(model, move, self._table[source].states)
        if self._loss(model) < rival - self._criterion.nat:
            self._expanded.discard(model)
            self._offer(model.k, self._table[model].states)

    def _enter(self, model: _Model, move: Move, sources: list[State]) -> None:
        """Keep what `move` makes of the sources, if it is the model's best so far."""
        states = list(map(move, self._searches[model.structure], sources))
        rating = self._criterion([state.mixture for state in states])
        if model not in self._table or rating.loss < self._loss(model):
            self._table[model] = _Entry(states, rating)
            self._converged.discard(model)

    def _distinct(self, k: int) -> Sequence[Structure]:
        """The structures, but only the plainest of those that coincide if k or d is 1."""
        d = self._single[0].mixture.means.shape[1]
        if k > 1 and d > 1:
            return self._structures
        plainest_last = sorted(
            self._structures, key=lambda s: (s is self._widest, not s.projection, bool(s.alias))
        )
        return list({each.n_parameters(k, d): each for each in plainest_last}.values())

    def _loss(self, model: _Model) -> float:
        return self._table[model].rating.loss

    def _ranked(self, k: int | None = None) -> list[_Model]:
        return sorted((model for model in self._table if k in (None, model.k)), key=self._loss)

    @property
    def _leader(self) -> _Model:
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
