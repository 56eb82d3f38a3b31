"""Find a good start for EM by splitting and merging components on a sample of the rows."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gmm.arrays import Array, Floats
from gmm.data.rows import Rows
from gmm.fitting.em import State, iterate
from gmm.fitting.objective import Objective
from gmm.fitting.regularization import Regularizer
from gmm.fitting.search import cuts, merges, starts
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure
from gmm.options import StartMethod

_ROWS_A_SPLIT = 2048


@dataclass(frozen=True)
class Search:
    """Moves between mixtures of one structure, on rows that are in random order."""

    rows: Rows
    structure: Structure
    regularizer: Regularizer
    rng: np.random.Generator
    report: Callable[[float], None]

    def single(self) -> State:
        return self.settle(
            self.rows.statistics(starts.independent(self.regularizer.columns, self.structure))
        )

    def started(self, method: StartMethod, k: int, race: int = 4) -> State:
        """The best of a short race between starts of one kind; one alone may sit on a saddle."""
        states = []
        for _ in range(race):
            labels = starts.partition(method, self._points, self.rows.frequencies, k, self.rng)
            states.append(self.settle(self._parted(self.rows, labels, k), steps=5))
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
        while k > 1 and patience > 0:
            splits = self._splits(state)
            if self._merges(state)[0][0] > 4 * max(worthwhile, *(gain for gain, _ in splits)):
                break  # no component can be spared for what any split would gain
            grown = self._grown(state, splits, math.ceil(k / (2, 3, 6)[rounds % 3]))
            rival = self.settle(self.resized(grown, k).statistics)
            gain, rounds = self.merit(rival) - self.merit(state), rounds + 1
            state = rival if gain > 0 else state
            if gain < worthwhile:
                patience -= 0.4 if gain < -worthwhile else 1
        return state

    def settle(self, statistics: Statistics, steps: int = 20, tol: float = 3e-4) -> State:
        """A short run of EM, from the M-step on `statistics`."""
        tol *= min(1, self.rows.size[1] / 2000)  # with few rows, choices turn on a nat or two
        objective = self._objective(statistics)
        state = State.at(objective.maximize(statistics), self.rows, objective)
        run = iterate(state, self.rows, objective, accelerate=True)
        for _ in range(steps):
            state, gain, remaining = next(run)
            if min(gain, remaining) < tol:
                break
        self.report(state.statistics.log_likelihood)
        return state

    def merit(self, state: State) -> float:
        return state.statistics.log_likelihood - float(self._handicaps(state.statistics).sum())

    def _handicaps(self, statistics: Statistics) -> Floats:
        return _handicaps(statistics.counts, self._least_rows(len(statistics.counts)))

    def _least_rows(self, k: int) -> float:
        matrices = self.structure.free_form and not self.structure.diagonal
        d = len(self.regularizer.columns.numeric) if matrices else 1
        average = self.rows.size[1] / k
        return min(d + 1.5 + min(6, average / 20), 0.8 * average)

    def _objective(self, statistics: Statistics) -> Objective:
        return self.regularizer.objective(statistics, self.structure)

    @functools.cached_property
    def _points(self) -> Floats:
        return self.regularizer.columns.embed(self.rows.values)

    def _parted(
        self, rows: Rows, labels: Array, k: int, about: Mixture | None = None
    ) -> Statistics:
        """The statistics of a hard partition."""
        about = about or starts.independent(self.regularizer.columns, self.structure)
        return Statistics.stack([rows[labels == part].statistics(about) for part in range(k)])

    def _grown(self, state: State, splits: list[tuple[float, Statistics]], n: int) -> State:
        """Make the n splits that gain most."""
        chosen = set(np.argsort([-gain for gain, _ in splits], kind="stable")[:n].tolist())
        parts = [two if k in chosen else state.statistics[[k]] for k, (_, two) in enumerate(splits)]
        return self.settle(Statistics.stack(parts), steps=8, tol=2e-3)

    def _splits(self, state: State) -> list[tuple[float, Statistics]]:
        mixture, statistics = state.mixture, state.statistics
        _, shares, n_missing = mixture.evaluate(self.rows.values)
        points = self._points
        if n_missing:  # a fixed filling would look like a cluster
            filled, deviations = mixture.impute(self.rows.values)
            noise = np.nan_to_num(deviations) * self.rng.standard_normal(filled.shape)
            points = self.regularizer.columns.embed(filled + noise)
        # Drawing each row's component, unlike taking the likeliest, leaves a Gaussian Gaussian.
        owners = (shares.cumsum(axis=1)[:, :-1] < self.rng.random((len(shares), 1))).sum(axis=1)
        objective = self._objective(statistics)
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
    ) -> tuple[float, Statistics]:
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
