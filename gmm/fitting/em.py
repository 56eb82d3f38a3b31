"""The EM loop."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gmm.data.rows import Partitioned
from gmm.fitting.acceleration import History
from gmm.fitting.objective import Objective
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.options import FitOptions

Progress = Callable[[str, int, float | None], None]
"""Told the stage, the iteration and the log-likelihood. It may raise to stop the fit."""


def no_progress(stage: str, iteration: int, log_likelihood: float | None) -> None:
    pass


@dataclass(frozen=True)
class State:
    """A mixture, and what a pass over the rows says about it."""

    mixture: Mixture
    statistics: Statistics
    value: float  # of the objective

    @classmethod
    def at(cls, mixture: Mixture, rows: Partitioned, objective: Objective) -> "State":
        return cls.of(mixture, rows.statistics(mixture), objective)

    @classmethod
    def of(cls, mixture: Mixture, statistics: Statistics, objective: Objective) -> "State":
        return cls(mixture, statistics, statistics.log_likelihood + objective.log_prior(mixture))


def iterate(
    state: State, rows: Partitioned, objective: Objective, accelerate: bool
) -> Iterator[tuple[State, float, float]]:
    """Yield the first state and each later one, its gain, and an estimate of the gain to come.

    Gains are in nats a row. A jump is kept only if it raises the objective, which so never falls.
    """
    total = state.statistics.counts.sum()
    successor = objective.maximize(state.statistics, state.mixture)
    history = History(state.mixture, successor)
    gain = math.inf
    while True:
        # A slow direction can hide behind a fast one, so never count on fewer than 100 more steps.
        # Nor on more than 10,000 without evidence: a tiny step outweighs a large last gain.
        step = history.step_gain
        yield state, gain, max(step * max(history.slowness, 100), min(gain, step * 10_000))
        previous = state
        if accelerate and (jump := history.propose(objective)) is not None:
            landed = State.at(jump, rows, objective)
            history.adapt(improved := landed.value > state.value)
            state = landed if improved else state
        if state is previous:
            state = State.at(successor, rows, objective)
        successor = objective.maximize(state.statistics, state.mixture)
        history.record(state.mixture, successor)
        gain = (state.value - previous.value) / total


def converge(
    state: State,
    rows: Partitioned,
    objective: Objective,
    options: FitOptions,
    tol: float,
    progress: Progress,
) -> tuple[Mixture, list[float], bool]:
    """Iterate until less than `tol` is left: the mixture, the trace, and whether that happened."""
    traced = operator.attrgetter("value" if objective.is_bound else "statistics.log_likelihood")
    trace, converged = [traced(state)], False
    steps = itertools.islice(iterate(state, rows, objective, options.accelerate), 1, None)
    while len(trace) <= options.max_iter and not converged:
        state, _, remaining = next(steps)
        converged = bool(remaining < tol)
        trace.append(traced(state))
        progress("fit", len(trace) - 1, trace[-1])
    order = np.arange(state.mixture.n_components)
    return state.mixture.reordered(order, rows.schema), trace, converged
