"""The best mixture of a given size: which starts to try, and how long to go on."""

import math
from collections.abc import Iterator

import numpy as np

from gmm.fitting.em import State
from gmm.fitting.search.moves import Search
from gmm.fitting.search.splits import Split
from gmm.model.structures import STRUCTURES
from gmm.options import StartMethod

_AGREEING = 4  # starts that reach the same best optimum, after which more are seldom of use
_SAME = 0.3  # nats within which two short runs have reached one optimum
_RESTARTS, _RETURNS = 12, 3  # on reweighted rows; the fewer if each leads back to the same optimum
_SHAPE = 0.25  # of the gamma weights; the Bayesian bootstrap's 1 seldom leaves an optimum's basin
_OPTIMISM = 4  # how many times its first estimate a split may gain once its neighbours adapt
_EVIDENT = 16  # where every merge costs so many times the best split's gain, one start is enough
_AMPLE_ROWS = 10  # rows a parameter, from which evident clusters need no restarts
_LEAST_GAIN = 2e-4  # nats a row, beside one nat in all, for which another round is made
_COSTLY_GAIN = 0.05  # nats a parameter, if a round takes seconds: a tenth of what noise gains
# A round that ends at a worse optimum shows that there are many, so it uses up less patience than
# one that comes back to the same.
ONE_ROUND = 0.4
# Each kind of start, and the structure under which it first runs, if not the search's own:
# a stiffer one has fewer optima, and a looser one gets past those of a stiff one.
_STARTS: list[tuple[StartMethod, str | None]] = [
    ("agglomerative", None),
    ("kmeans", "diag"),
    ("k-means++", None),
    ("random", None),
    ("kmeans", "tied"),
    ("random_from_data", None),
    ("k-means++", None),
    ("kmeans", "full"),
]


def from_scratch(search: Search, k: int) -> State:
    """The best mixture of k components that can be found, as a state of `search.final`."""
    if search.method or k == 1:
        return search.refit(search.single(), k)
    state = search.start("kmeans", k)
    if search.costly(k):
        state = split_and_merge(search, state)
    elif _promising(search, state, search.splits(state), _EVIDENT):
        state = _best_of(search, state, search.single(), patience=3)
    elif search.thorough and len(search.rows) > _AMPLE_ROWS * state.mixture.n_parameters:
        return search.final.run_from(state.mixture, steps=0)
    return restart(search, state)


def best(search: Search, near: State, k: int) -> State:
    """The best mixture of k components that can be found, given a good one of any size."""
    if search.method or k == 1:
        return search.refit(near, k)
    return _best_of(search, search.start("kmeans", k), near, patience=2)


def _best_of(search: Search, first: State, near: State, patience: float) -> State:
    states = [first]
    for state in _more_starts(search, near, first.mixture.n_components):
        states.append(state)
        scores = list(map(search.score, states))
        if sum(score > max(scores) - _SAME for score in scores) >= _AGREEING:
            patience = 1
            break
    return split_and_merge(search, max(states, key=search.score), patience)


def _more_starts(search: Search, near: State, k: int) -> Iterator[State]:
    if not search.costly(k) or k <= 2 * near.mixture.n_components:
        yield search.refit(near, k)
    for method, via in _STARTS if search.thorough else ():
        if via:
            yield search.convert(search.under(STRUCTURES[via]).start(method, k, steps=5), steps=20)
        else:
            yield search.start(method, k)


def split_and_merge(search: Search, state: State, patience: float = 2) -> State:
    """Add components where they help most and remove those that help least, while that pays."""
    k, rounds, least_gain = state.mixture.n_components, 0, _least_gain(search, state)
    patience = min(patience, ONE_ROUND) if search.costly(k) else patience
    while k > 1 and patience > 0:
        offers = search.splits(state)
        if not (promising := _promising(search, state, offers, _OPTIMISM)):
            break
        n = min(2 * promising, math.ceil(k / (2, 3, 6)[rounds % 3]))
        rival = search.refit(search.split(state, offers, n), k)
        gain, rounds = search.score(rival) - search.score(state), rounds + 1
        state = rival if gain > 0 else state
        if gain < least_gain:
            patience -= ONE_ROUND if gain < -least_gain else 1
    return state


def _least_gain(search: Search, state: State) -> float:
    gain = 1 + _LEAST_GAIN * search.rows.size[1]
    if search.costly(state.mixture.n_components):
        return max(10 * gain, _COSTLY_GAIN * state.mixture.n_parameters)
    return gain


def _promising(search: Search, state: State, offers: list[Split], optimism: float) -> int:
    """How many of the best splits may pay for as many of the cheapest merges."""
    k = state.mixture.n_components
    chance = state.mixture.n_parameters / k / 2  # what any component gains from noise
    gains = np.sort([offer.gain - chance for offer in offers])[::-1]
    costs = np.array([merge.cost - chance for merge in search.merges(state)[:k]])
    hopes = optimism * np.maximum(gains[: len(costs)], _least_gain(search, state))
    return int((costs < hopes).sum())


def restart(search: Search, state: State) -> State:
    """If the search is thorough, try the optima close by: bootstrap restarts on the exact rows.

    With few rows a column, each row holds its component to itself, so that nearly every way to
    assign the doubtful ones is an optimum.
    """
    if not search.thorough:
        return state
    search, returns = search.final, 0
    state = search.run_from(state.mixture)
    objective = search.objective(state.statistics)
    for tried in range(1, _RESTARTS + 1) if state.mixture.n_components > 1 else ():
        weights = search.rng.gamma(_SHAPE * search.rows.frequencies, 1 / _SHAPE)
        reweighted = search.rows.weighted(weights)
        mixture = state.mixture
        for _ in range(2):
            mixture = objective.maximize(reweighted.statistics(mixture), mixture)
        rival = search.run_from(mixture)
        gain = search.score(rival) - search.score(state)
        state = rival if gain > 0 else state
        returns += abs(gain) < _SAME / 10
        if returns == tried == _RETURNS:
            break
    return state
