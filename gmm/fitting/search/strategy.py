"""The best mixture of a given size: which starts to try, and how long to go on."""

from collections.abc import Iterator

from gmm.fitting.em import State
from gmm.fitting.search.moves import Search
from gmm.model.structures import STRUCTURES
from gmm.options import StartMethod

_AGREEING = 4  # starts that reach the same best optimum, after which more are seldom of use
_SAME = 0.3  # nats within which two short runs have reached one optimum
_RESTARTS = 12  # on reweighted rows; three suffice if each leads back to the same optimum
# Each kind of start, and the structure under which it first settles, if not the search's own:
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


def best(search: Search, near: State, k: int, patience: float = 2) -> State:
    """The best mixture of k components that can be found, given a good one of any size."""
    if search.method or k == 1:
        return search.moved(near, k)
    states = []
    for state in _starts(search, near, k):
        states.append(state)
        merits = list(map(search.merit, states))
        if sum(merit > max(merits) - _SAME for merit in merits) >= _AGREEING:
            patience = 1
            break
    return search.improved(max(states, key=search.merit), patience)


def _starts(search: Search, near: State, k: int) -> Iterator[State]:
    if not search.thorough:
        yield search.resumed(search.started("kmeans", k, race=2, steps=0))
        if not search.costly(k) or k <= 2 * near.mixture.n_components:
            yield search.moved(near, k)
        return
    yield search.moved(near, k)
    for method, via in _STARTS:
        if via:
            yield search.adopted(search.under(STRUCTURES[via]).started(method, k, race=1), 20)
        else:
            yield search.started(method, k, race=1, steps=20)


def polished(search: Search, state: State) -> State:
    """If the search is thorough, try the optima close by: bootstrap restarts on the exact rows.

    With few rows a column, each row holds its component to itself, so that nearly every way to
    assign the doubtful ones is an optimum.
    """
    if not search.thorough:
        return state
    search, patience = search.final, float(_RESTARTS)
    state = search.entered(state.mixture)
    objective = search.objective(state.statistics)
    while state.mixture.n_components > 1 and patience > 0:
        reweighted = search.rows.weighted(search.rng.exponential(search.rows.frequencies))
        mixture = state.mixture
        for _ in range(2):
            mixture = objective.maximize(reweighted.statistics(mixture), mixture)
        rival = search.entered(mixture)
        gain = search.merit(rival) - search.merit(state)
        state = rival if gain > 0 else state
        patience -= _RESTARTS / 3 if abs(gain) < _SAME / 10 else 1
    return state
