"""Choose the number of components and the structure. Each candidate starts from its neighbour."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gmm.data.rows import Rows
from gmm.fitting.em import State
from gmm.fitting.search.moves import Search
from gmm.fitting.selection.criteria import Judge, Verdict
from gmm.model.mixture import Mixture
from gmm.model.structures import Structure
from gmm.options import StartMethod

_PATIENCE = 2  # larger sizes tried after the best so far


@dataclass(frozen=True)
class Candidate:
    n_components: int
    covariance_type: str
    n_parameters: int
    value: float  # of the criterion
    chosen: bool


@dataclass(frozen=True)
class _Entry:
    states: list[State]  # one for each of the judge's training sets
    verdict: Verdict

    @property
    def mixture(self) -> Mixture:
        return self.states[0].mixture


def select(
    judge: Judge,
    searcher: Callable[[Rows, Structure], Search],
    structures: Sequence[Structure],
    sizes: Sequence[int] | int,
    method: StartMethod | None,
) -> tuple[Mixture, list[Candidate]]:
    """The best mixture and the table of candidates, whose `sizes` are listed or bounded."""
    entries: list[_Entry] = []
    ladders = {}
    for structure in structures:
        ladder = _Ladder(judge, [searcher(rows, structure) for rows in judge.training], method)
        entries += ladder.explore(sizes) if isinstance(sizes, int) else ladder.visit(sizes)
        ladders[structure.name] = ladder
    entries.sort(key=lambda entry: entry.mixture.n_parameters)
    winner = entries[judge.choose([entry.verdict for entry in entries])]
    if isinstance(sizes, int) and judge.rejects(winner.mixture):
        # With many columns the penalty stops the climb long before the components fit.
        k = min(4 * winner.mixture.n_components, sizes, int(judge.training[0].size[1] / 40))
        if k > winner.mixture.n_components:
            winner = ladders[winner.mixture.structure.name].at(k)
            entries += [] if any(entry is winner for entry in entries) else [winner]
    table = [
        Candidate(m.n_components, m.covariance_type, m.n_parameters, e.verdict.value, e is winner)
        for e in entries
        for m in [e.mixture]
    ]
    return winner.mixture, sorted(table, key=lambda row: (row.covariance_type, row.n_components))


class _Ladder:
    """The best mixtures found so far of one structure, by size."""

    def __init__(self, judge: Judge, searches: list[Search], method: StartMethod | None) -> None:
        self._judge, self._searches, self._method = judge, searches, method
        self._states = [search.single() for search in searches]
        self._best: dict[int, _Entry] = {}

    def visit(self, sizes: Sequence[int]) -> list[_Entry]:
        for k in sorted(sizes):
            self._move(k, thorough=True)
        return list(self._best.values())

    def explore(self, most: int) -> list[_Entry]:
        """Climb in strides until that stops paying, then descend past the best one at a time."""
        k, climbed = 1, []
        while True:
            self._move(k)
            climbed.append(k)
            if k == most or len(climbed) - 1 - climbed.index(self._leader) >= _PATIENCE + (k < 5):
                break
            k = min(most, k + max(1, k // 2))
        top = climbed[min(climbed.index(self._leader) + 1, len(climbed) - 1)]
        self._states = self._best[top].states
        k = top - 1
        while k > 1 and k >= self._leader - 1:
            self._move(k)
            k -= 1 + k // 24
        return list(self._best.values())

    def at(self, k: int) -> _Entry:
        if k not in self._best:
            self._states = self._best[min(self._best, key=lambda size: abs(size - k))].states
            self._move(k)
        return self._best[k]

    @property
    def _leader(self) -> int:
        return min(self._best, key=lambda k: self._best[k].verdict.loss)

    def _move(self, k: int, thorough: bool = False) -> None:
        states = []
        for search, state in zip(self._searches, self._states, strict=True):
            state = search.started(self._method, k) if self._method else search.resized(state, k)
            state = search.settle(state.statistics)
            # What a split is worth under a shared covariance shows only in the whole mixture.
            if (thorough or search.structure.name == "tied") and not self._method:
                state = search.improved(state, 2 if k < 5 else 0.4)
            states.append(state)
        self._states = states
        entry = _Entry(states, self._judge([state.mixture for state in states]))
        if k not in self._best or entry.verdict.loss < self._best[k].verdict.loss:
            self._best[k] = entry
