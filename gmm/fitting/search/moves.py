"""The moves of a search on a sample of the rows: starts, splits, merges and short runs of EM."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gmm import threads
from gmm.arrays import Array, Floats
from gmm.data.rows import Rows
from gmm.fitting.em import State, iterate
from gmm.fitting.objective import Objective
from gmm.fitting.regularization import Regularizer
from gmm.fitting.search import cuts, merges, starts
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import STRUCTURES, Structure
from gmm.options import StartMethod

_ROWS_A_SPLIT = 2048
_OPTIMISM = 4  # how many times its first estimate a split may gain once its neighbours adapt
_COSTLY_PASS = 2**28  # multiply-adds, from which each round of a search takes seconds

Split = tuple[float, Statistics]  # its gain, and the two halves


@dataclass(frozen=True)
class Search:
    """Moves between mixtures of one structure, on rows that are in random order."""

    rows: Rows
    structure: Structure
    regularizer: Regularizer
    rng: np.random.Generator
    report: Callable[[float], None]
    method: StartMethod | None = None  # the only kind of start that may be used
    # Given if the rows are so few that a thorough search costs little: the same without blurring.
    exact: Rows | None = None

    @property
    def thorough(self) -> bool:
        return self.exact is not None

    @functools.cached_property
    def final(self) -> "Search":
        """The search that has the last word."""
        if self.exact is None:
            return self
        return replace(self, rows=self.exact, regularizer=replace(self.regularizer, floored=True))

    def under(self, structure: Structure) -> "Search":
        return self if structure is self.structure else replace(self, structure=structure)

    def moved(self, state: State, k: int) -> State:
        """A quick way from one size to another."""
        return self.resumed(self.started(self.method, k) if self.method else self.resized(state, k))

    def adopted(self, state: State, steps: int = 0) -> State:
        """The M-step on the responsibilities of a mixture of any structure, and `steps` more."""
        mixture, statistics = state.mixture, state.statistics
        if self.structure.diagonal:
            statistics = statistics.diagonal
        elif mixture.structure.diagonal:
            parts = (mixture.weights, mixture.means, covariance.matrices(mixture.blocks))
            as_full = Mixture.assemble(*parts, STRUCTURES["full"], mixture.categories)
            statistics = self.rows.statistics(as_full)
        return self.settle(statistics, steps)

    def resumed(self, state: State, steps: int = 20, tol: float = 3e-4) -> State:
        return self.settle(state.statistics, steps, tol, state.mixture)

    def single(self) -> State:
        return self.settle(
            self.rows.statistics(starts.independent(self.regularizer.columns, self.structure))
        )

    def started(self, method: StartMethod, k: int, race: int = 4, steps: int = 5) -> State:
        """The best of a short race between starts of one kind; one alone may sit on a saddle."""
        states = []
        for _ in range(race):
            labels = starts.partition(method, self.points, self.rows.frequencies, k, self.rng)
            states.append(self.settle(self._parted(self.rows, labels, k), steps))
        return max(states, key=self.merit)

    def resized(self, state: State, k: int) -> State:
        """Grow or shrink to k components. A round splits only the most promising ones."""
        while (size := state.mixture.n_components) < k:
            state = self._grown(state, self._splits(state), min(k - size, max(1, size * 4 // 5)))
        while (size := state.mixture.n_components) > k:
            state = self._shrunk(state, size - k)
        return state

    def improved(self, state: State, patience: float = 2) -> State:
        """Add components where they help most and remove those that help least, while that pays.

        A round that ends at another optimum shows that there are many, and costs less patience.
        """
        k, rounds = state.mixture.n_components, 0
        worthwhile = 1 + 2e-4 * self.rows.size[1]
        if self.costly(k):  # stop at the first round that gains little
            worthwhile, patience = 10 * worthwhile, min(patience, 0.4)
        while k > 1 and patience > 0:
            splits = self._splits(state)
            if not (promising := self._promising(state, splits, worthwhile)):
                break
            n = min(2 * promising, math.ceil(k / (2, 3, 6)[rounds % 3]))
            grown = self._grown(state, splits, n)
            rival = self.resumed(self.resized(grown, k))
            gain, rounds = self.merit(rival) - self.merit(state), rounds + 1
            state = rival if gain > 0 else state
            if gain < worthwhile:
                patience -= 0.4 if gain < -worthwhile else 1
        return state

    def _promising(self, state: State, splits: list[Split], least_gain: float) -> int:
        """How many of the best splits may pay for as many of the cheapest merges."""
        k = state.mixture.n_components
        chance = state.mixture.n_parameters / k / 2  # what any component gains from noise
        gains = np.maximum(np.sort([gain - chance for gain, _ in splits])[::-1], least_gain)
        costs = np.array([cost - chance for cost, _, _ in self._merges(state)[:k]])
        return int((costs < _OPTIMISM * gains[: len(costs)]).sum())

    def entered(self, mixture: Mixture, steps: int = 20, tol: float = 3e-4) -> State:
        """A short run of EM from a mixture that was fitted to other rows."""
        return self.settle(self.rows.statistics(mixture), steps, tol, mixture)

    def settle(
        self,
        statistics: Statistics,
        steps: int = 20,
        tol: float = 3e-4,
        current: Mixture | None = None,
    ) -> State:
        """A short run of EM, from the M-step on `statistics`."""
        tol *= min(1, self.rows.size[1] / 2000)  # with few rows, choices turn on a nat or two
        objective = self.objective(statistics)
        state = State.at(objective.maximize(statistics, current), self.rows, objective)
        if self.costly(state.mixture.n_components):  # gains go by the parameters, even from noise
            tol *= max(1, 10 * state.mixture.n_parameters / self.rows.size[1])
        run = iterate(state, self.rows, objective, accelerate=True)
        for _ in range(steps):
            state, gain, remaining = next(run)
            if min(gain, remaining) < tol:
                break
        self.report(state.statistics.log_likelihood)
        return state

    def merit(self, state: State) -> float:
        return state.statistics.log_likelihood - float(self._handicaps(state.statistics).sum())

    def costly(self, k: int) -> bool:
        d = len(self.regularizer.columns.numeric)
        return len(self.rows) * threads.work_per_row(k, d, self.structure.diagonal) > _COSTLY_PASS

    def _handicaps(self, statistics: Statistics) -> Floats:
        return _handicaps(statistics.counts, self._least_rows(len(statistics.counts)))

    def _least_rows(self, k: int) -> float:
        d = len(self.regularizer.columns.numeric) if self.structure.needs_full_rank else 1
        average = self.rows.size[1] / k
        return min(d + 1.5 + min(6, average / 20), 0.8 * average)

    def objective(self, statistics: Statistics) -> Objective:
        return self.regularizer.objective(statistics, self.structure)

    @functools.cached_property
    def points(self) -> Floats:
        return self.regularizer.columns.embed(self.rows.values)

    def _parted(
        self, rows: Rows, labels: Array, k: int, about: Mixture | None = None
    ) -> Statistics:
        """The statistics of a hard partition."""
        about = about or starts.independent(self.regularizer.columns, self.structure)
        return Statistics.stack([rows[labels == part].statistics(about) for part in range(k)])

    def _grown(self, state: State, splits: list[Split], n: int) -> State:
        """Make the n splits that gain most."""
        chosen = set(np.argsort([-gain for gain, _ in splits], kind="stable")[:n].tolist())
        parts = [two if k in chosen else state.statistics[[k]] for k, (_, two) in enumerate(splits)]
        return self.settle(Statistics.stack(parts), steps=8, tol=2e-3)

    def _splits(self, state: State) -> list[Split]:
        mixture, statistics = state.mixture, state.statistics
        _, shares, n_missing = mixture.evaluate(self.rows.values)
        points = self.points
        if n_missing:  # a fixed filling would look like a cluster
            filled, deviations = mixture.impute(self.rows.values)
            noise = np.nan_to_num(deviations) * self.rng.standard_normal(filled.shape)
            points = self.regularizer.columns.embed(filled + noise)
        # Drawing each row's component, unlike taking the likeliest, leaves a Gaussian Gaussian.
        owners = (shares.cumsum(axis=1)[:, :-1] < self.rng.random((len(shares), 1))).sum(axis=1)
        objective = self.objective(statistics)
        within = np.sqrt(mixture.weights @ mixture.variances / self.regularizer.columns.variances)
        points = points / np.concatenate([within, np.ones(points.shape[1] - len(within))])
        members = [np.flatnonzero(owners == k)[:_ROWS_A_SPLIT] for k in range(mixture.n_components)]
        least = self._least_rows(mixture.n_components + 1)
        return [
            self._split(statistics[[k]], self.rows[own], points[own], least, objective)
            for k, own in enumerate(members)
        ]

    def _split(
        self, whole: Statistics, rows: Rows, points: Floats, least: float, objective: Objective
    ) -> Split:
        """The best two components found for one component's rows, and what they gain."""
        options = []
        if len(rows) > 1:
            fewest = min(math.ceil(least * len(self.rows) / self.rows.size[1]), len(rows) // 2)
            options = cuts.propose(points, rows.frequencies, fewest, self.rng)
        if not options:  # equal halves, the heaviest component's first
            return -1e12 / (1 + whole.counts[0]), Statistics.stack([whole * 0.5, whole * 0.5])
        parent = objective.maximize(whole)
        racers = [
            rows.statistics(objective.maximize(self._parted(rows, cut, 2, parent)))
            for cut in options
        ]
        halves = max(racers, key=lambda racer: racer.log_likelihood)
        for _ in range(2):
            halves = rows.statistics(objective.maximize(halves))
        factor = whole.counts[0] / rows.size[1]
        gain = (halves.log_likelihood - rows.statistics(parent).log_likelihood) * factor
        return gain - _handicaps(halves.counts * factor, least).sum(), halves * factor

    def _shrunk(self, state: State, n: int) -> State:
        """Merge at least one pair, and at most n."""
        pairs = merges.disjoint(self._merges(state), n)
        return self.settle(merges.merge(state.statistics, pairs), steps=3, tol=2e-3)

    def _merges(self, state: State) -> list[tuple[float, int, int]]:
        shares = state.mixture.evaluate(self.rows.values)[1]
        bonus = self._handicaps(state.statistics)
        return merges.priced(state.mixture, state.statistics, shares, self.rows.frequencies, bonus)


def _handicaps(counts: Floats, least: float) -> Floats:
    """More than a component can gain by sitting on too few rows to have a shape."""
    handicaps: Floats = 10 * (counts + 1) * np.maximum(least - counts, 0)
    return handicaps
