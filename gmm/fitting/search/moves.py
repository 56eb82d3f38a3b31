"""The moves of a search on a sample of the rows: starts, splits, merges and short runs of EM."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gmm import threads
from gmm.arrays import Flags, Floats
from gmm.data.caching import cached_property
from gmm.data.rows import Rows
from gmm.fitting.em import State, iterate
from gmm.fitting.objective import Objective
from gmm.fitting.regularization import Regularizer
from gmm.fitting.search import degeneracies, merges, splits, starts
from gmm.fitting.search.merges import Merge
from gmm.fitting.search.splits import Split
from gmm.model import covariance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import STRUCTURES, Structure
from gmm.options import StartMethod

# Runs of EM, as the most steps and the gain of one step, in nats a row, at which they end sooner.
_STEPS, _TOLERANCE = 20, 3e-4  # enough to compare two optima
_SPLIT_STEPS, _MERGE_STEPS, _MOVE_TOLERANCE = 5, 2, 2e-3  # enough to choose the next move
_NAMED_TRIES, _START_STEPS = 4, 5  # of a start that was asked for by name
_TRIAL_STEPS = 2  # on the halves of a split alone, enough to rank it
SMALL_TABLE_ROWS = 2000  # below this, optima abound and a nat matters
_COSTLY_PASS = 2**28  # multiply-adds, from which each round of a search takes seconds


@dataclass(frozen=True)
class Search:
    """Moves between mixtures of one structure, on rows that are in random order."""

    rows: Rows
    structure: Structure
    regularizer: Regularizer
    rng: np.random.Generator
    report: Callable[[float], None]
    method: StartMethod | None = None  # the only kind of start that may be used
    # Given if the rows are so few that a thorough search costs little: the same without jitter.
    exact: Rows | None = None

    @property
    def thorough(self) -> bool:
        return self.exact is not None

    @cached_property
    def final(self) -> "Search":
        """The search whose optimum the final run starts from."""
        if self.exact is None:
            return self
        return replace(self, rows=self.exact, regularizer=replace(self.regularizer, floored=True))

    def under(self, structure: Structure) -> "Search":
        return self if structure is self.structure else replace(self, structure=structure)

    def objective(self, statistics: Statistics) -> Objective:
        return self.regularizer.objective(statistics, self.structure)

    def score(self, state: State) -> float:
        """What the search maximises: the log-likelihood, less a penalty on tiny components."""
        return state.statistics.log_likelihood - float(self._penalties(state).sum())

    def costly(self, k: int) -> bool:
        d = len(self.regularizer.columns.numeric)
        return len(self.rows) * threads.work_per_row(k, d, self.structure.diagonal) > _COSTLY_PASS

    def run(
        self,
        statistics: Statistics,
        steps: int = _STEPS,
        tol: float = _TOLERANCE,
        current: Mixture | None = None,
    ) -> State:
        """A short run of EM: the M-step on `statistics`, and up to `steps` iterations more."""
        total, objective = self.rows.size[1], self.objective(statistics)
        state = State.at(objective.maximize(statistics, current), self.rows, objective)
        tol *= min(1, total / SMALL_TABLE_ROWS)
        if self.costly(state.mixture.n_components):  # gains go by the parameters, even from noise
            tol *= max(1, 10 * state.mixture.n_parameters / total)
        iterations = iterate(state, self.rows, objective, accelerate=True)
        for _ in range(steps + 1 if steps else 0):  # the first yield is the start itself
            state, gain, remaining = next(iterations)
            if min(gain, remaining) < tol:
                break
        self.report(state.statistics.log_likelihood)
        return state

    def resume(self, state: State, steps: int = _STEPS, tol: float = _TOLERANCE) -> State:
        return self.run(state.statistics, steps, tol, state.mixture)

    def run_from(self, mixture: Mixture, steps: int = _STEPS, tol: float = _TOLERANCE) -> State:
        """A short run from a mixture that was fitted to other rows."""
        return self.run(self.rows.statistics(mixture), steps, tol, mixture)

    def convert(self, state: State, steps: int = 0) -> State:
        """A short run from the responsibilities of a mixture of any structure."""
        mixture, statistics = state.mixture, state.statistics
        if self.structure.diagonal:
            statistics = statistics.diagonal
        elif mixture.structure.diagonal:
            parts = (mixture.weights, mixture.means, covariance.matrices(mixture.blocks))
            as_full = Mixture.assemble(*parts, STRUCTURES["full"], mixture.categories)
            statistics = self.rows.statistics(as_full)
        return self.run(statistics, steps)

    def single(self) -> State:
        """The fit of one component."""
        return self.run(self._statistics_of(slice(None)))

    def start(self, method: StartMethod, k: int, steps: int = _STEPS, tries: int = 1) -> State:
        """The best of a few short runs from one kind of start; one alone may sit on a saddle."""
        states = []
        for _ in range(tries):
            labels = starts.partition(method, self.points, self.rows.frequencies, k, self.rng)
            parts = [self._statistics_of(labels == part) for part in range(k)]
            states.append(self.run(Statistics.stack(parts), steps))
        return max(states, key=self.score)

    def resize(self, state: State, k: int, trial_steps: int = _TRIAL_STEPS) -> State:
        """A rough fit of k components, by splits or merges; or afresh, if a start is named."""
        if self.method:
            return self.start(self.method, k, _START_STEPS, _NAMED_TRIES)
        while (size := state.mixture.n_components) < k:  # the least promising fifth stay whole
            offers = self.splits(state, trial_steps)
            state = self.split(state, offers, min(k - size, max(1, size * 4 // 5)))
        while (size := state.mixture.n_components) > k:
            merged = merges.apply(state.statistics, merges.disjoint(self.merges(state), size - k))
            state = self.run(merged, _MERGE_STEPS, _MOVE_TOLERANCE)
        return state

    def refit(self, state: State, k: int) -> State:
        """`resize`, and then run to the optimum."""
        return self.resume(self.resize(state, k))

    def split(self, state: State, offers: list[Split], n: int) -> State:
        """Make the n splits that gain most."""
        ranked = sorted(range(len(offers)), key=lambda k: -offers[k].gain)
        parts = [state.statistics[ranked[n:]], *(offers[k].halves for k in ranked[:n])]
        return self.run(Statistics.stack(parts), _SPLIT_STEPS, _MOVE_TOLERANCE)

    def splits(self, state: State, steps: int = _TRIAL_STEPS) -> list[Split]:
        """The best split that can be found for each component, refined by `steps` of EM."""
        mixture, columns, points = state.mixture, self.regularizer.columns, self.points
        _, responsibilities, n_missing = mixture.evaluate(self.rows.values)
        if n_missing:  # a fixed filling would look like a cluster
            filled, deviations = mixture.impute(self.rows.values)
            noise = np.nan_to_num(deviations) * self.rng.standard_normal(filled.shape)
            points = columns.embed(filled + noise)
        # Drawing each row's component, unlike taking the likeliest, leaves a Gaussian Gaussian.
        bounds = responsibilities.cumsum(axis=1)[:, :-1]
        labels = (bounds < self.rng.random((len(bounds), 1))).sum(axis=1)
        scales = np.ones(points.shape[1])
        scales[: len(columns.numeric)] = mixture.weights @ mixture.variances / columns.variances
        scales, least = scales**-0.5, self._least_rows(mixture.n_components + 1)
        fewest = math.ceil(least * len(self.rows) / self.rows.size[1])
        objective, offers = self.objective(state.statistics), []
        for k in range(mixture.n_components):
            own = np.flatnonzero(labels == k)[: splits.MOST_ROWS]
            whole, rows = state.statistics[[k]], self.rows[own]
            sides = splits.cuts(points[own] * scales, rows.frequencies, fewest, self.rng)
            offers.append(splits.best(whole, rows, sides, objective, least, steps))
        return offers

    def merges(self, state: State) -> list[Merge]:
        """The promising merges, cheapest first."""
        responsibilities = state.mixture.evaluate(self.rows.values)[1]
        return merges.ranked(state, responsibilities, self.rows.frequencies, self._penalties(state))

    @cached_property
    def points(self) -> Floats:
        return self.regularizer.columns.embed(self.rows.values)

    def _statistics_of(self, part: Flags | slice) -> Statistics:
        """Of some rows as one component: about their own mean, lest rounding hide its shape."""
        columns, points = self.regularizer.columns, self.points[part]
        scores = points[:, : len(columns.numeric)].sum(axis=0) / max(len(points), 1)
        about = replace(columns, means=columns.means + scores * np.sqrt(columns.variances))
        return self.rows[part].statistics(starts.independent(about, self.structure))

    def _penalties(self, state: State) -> Floats:
        counts = state.statistics.counts
        return degeneracies.size_penalties(counts, self._least_rows(len(counts)))

    def _least_rows(self, k: int) -> float:
        """How many rows give a component a shape, with a few to spare where there are many."""
        d = len(self.regularizer.columns.numeric) if self.structure.needs_full_rank else 1
        average = self.rows.size[1] / k
        return min(d + 1.5 + min(6, average / 20), 0.8 * average)
