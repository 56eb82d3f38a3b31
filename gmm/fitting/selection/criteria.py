"""The criteria that compare candidate mixtures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gmm import options
from gmm.arrays import Floats, Integers
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.data.units import independent_units
from gmm.fitting.em import State
from gmm.fitting.objective import Objective
from gmm.model import covariance
from gmm.model.divergence import js_distance
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics

_SILHOUETTE_ROWS = 1000  # its cost goes by their square
_HELD_OUT_ROWS = 2000  # with fewer rows, more than one fold is held out in turn
_WILD_LOSS = 10  # nats beyond the bulk of the rows, past which one row must not decide
_JS_DRAWS, _JS_ERROR = 2000, 0.04  # so many draws give a distance to within this fraction


def bic(log_likelihood: float, n_parameters: int, n_rows: float) -> float:
    return -2 * log_likelihood + n_parameters * math.log(n_rows)


def aic(log_likelihood: float, n_parameters: int) -> float:
    return -2 * log_likelihood + 2 * n_parameters


@dataclass(frozen=True)
class Rating:
    value: float  # the criterion in its usual form
    loss: float  # lower is better
    row_losses: Floats = field(default_factory=lambda: np.empty(0))  # if held out


class Criterion:
    """Says which rows to fit (`training`), then rates one mixture from each of those sets."""

    def __init__(
        self, name: options.Criterion, rows: Rows, columns: Columns, search_penalty: float = 0
    ) -> None:
        """`search_penalty` × log n is added to AIC for each component that had to be found."""
        self.name, self._rows, self._columns = name, rows, columns
        self._search_penalty = search_penalty
        self.training, self._held_out = [rows], []
        if name in ("heldout", "js"):
            n_folds = 2 if name == "js" else 4
            fold = independent_units(rows, columns) % n_folds
            if fold.max() + 1 < n_folds:  # nothing can be held out
                self.name = "bic"
                return
            used = range(
                n_folds if name == "js" else min(n_folds, math.ceil(_HELD_OUT_ROWS / len(rows)))
            )
            self.training = [rows[fold != f] for f in used]
            self._held_out = [rows[fold == f] for f in used]
            self._weights = np.concatenate([part.frequencies for part in self._held_out])

    def __call__(self, mixtures: Sequence[Mixture]) -> Rating:
        if self._held_out:
            pairs = zip(mixtures, self._held_out, strict=True)
            losses = np.concatenate([-self._scores(mixture, rows)[0] for mixture, rows in pairs])
            # Past the knee, losses count by their logarithm.
            knee = np.quantile(losses, 0.99) + _WILD_LOSS
            losses = np.minimum(losses, knee) + np.log1p(np.maximum(losses - knee, 0))
            loss = float(np.average(losses, weights=self._weights))
            return Rating(_distance(*mixtures) if self.name == "js" else -loss, loss, losses)
        (mixture,), rows = mixtures, self._rows
        log_density, responsibilities = self._scores(mixture, rows)
        if self.name == "silhouette":
            width = self._silhouette(responsibilities[:_SILHOUETTE_ROWS].argmax(axis=1))
            return Rating(width, -width)
        if self.name == "icl":
            log_density = log_density + np.log(responsibilities.max(axis=1))
        total, size = float(log_density @ rows.frequencies), mixture.n_parameters
        value = aic(total, size) if self.name == "aic" else bic(total, size, rows.size[1])
        if self.name == "aic":
            log_n = math.log(max(rows.size[1], 1))
            value += self._search_penalty * log_n * (mixture.n_components - 1)
        return Rating(value, value)

    def choose(self, ratings: Sequence[Rating]) -> int:
        """The winner among ratings that run from the simplest mixture to the richest."""
        best = min(range(len(ratings)), key=lambda i: ratings[i].loss)
        if not self._held_out:
            return best
        close = [i for i, rating in enumerate(ratings) if self._ties(rating, ratings[best])]
        if self.name == "js":
            limit = (1 + _JS_ERROR) * min(ratings[i].value for i in close)
            close = [i for i in close if ratings[i].value <= limit]
        return close[0]

    @property
    def nat(self) -> float:
        """About how much one nat of log-likelihood lowers a loss."""
        return 1 / self._rows.size[1] if self._held_out or self.name == "silhouette" else 2

    def reach(self, mixture: Mixture) -> float:
        """How much a longer search can lower a loss: about a nat a parameter of one component."""
        return self.nat * mixture.n_parameters / mixture.n_components

    def _scores(self, mixture: Mixture, rows: Rows) -> tuple[Floats, Floats]:
        """A rounded value stands for its whole cell, so a narrow peak on it earns nothing."""
        log_density, responsibilities, _ = mixture.evaluate(rows.values)
        costs = covariance.variances(mixture.precisions) @ self._columns.floor
        costs = np.broadcast_to(costs, mixture.n_components)
        return log_density - responsibilities @ costs, responsibilities

    def _ties(self, rating: Rating, best: Rating) -> bool:
        """Whether the held-out losses are within a standard error of the best; for "js", two."""
        differences = (rating.row_losses - best.row_losses).clip(-_WILD_LOSS, _WILD_LOSS)
        variance = np.cov(differences, aweights=self._weights, ddof=0) / self._weights.sum()
        return bool(rating.loss - best.loss <= (2 if self.name == "js" else 1) * np.sqrt(variance))

    def _silhouette(self, labels: Integers) -> float:
        """The mean silhouette width of the first rows, in standard scores; 0 for one cluster."""
        rows = self._rows[: len(labels)]
        points, weights = self._columns.embed(rows.values), rows.frequencies
        member = labels[:, None] == np.unique(labels)
        if member.shape[1] < 2:
            return 0.0
        norms = (points**2).sum(axis=1)
        distances = np.sqrt(np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0))
        sums, sizes = (distances * weights) @ member, weights @ member
        peers = member @ sizes - 1
        inside = sums[member] / np.maximum(peers, 1e-9)
        outside = np.where(member, np.inf, sums / sizes).min(axis=1)
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
        return float(np.average(widths * (peers > 0), weights=weights))


class EvidenceBound(Criterion):
    """A variational fit's own criterion: the lower bound that it reaches from each mixture."""

    def __init__(
        self, rows: Rows, columns: Columns, objective: Callable[[Statistics], Objective]
    ) -> None:
        super().__init__("bic", rows, columns)
        self._objective = objective

    def __call__(self, mixtures: Sequence[Mixture]) -> Rating:
        statistics = self._rows.statistics(mixtures[0].heaviest_first())
        objective = self._objective(statistics)
        bound = State.at(objective.maximize(statistics), self._rows, objective).value
        return Rating(bound, -bound)


def _distance(first: Mixture, second: Mixture) -> float:
    def log_ratios(own: Mixture, other: Mixture) -> Floats:
        draws = own.sample(_JS_DRAWS, seed=0)[0]
        return other.evaluate(draws)[0] - own.evaluate(draws)[0]

    return js_distance(log_ratios(first, second), log_ratios(second, first))
