"""Anderson acceleration: EM's recent steps say where its next many would lead."""

import numpy as np

from gmm.arrays import Floats
from gmm.errors import CollapseError
from gmm.fitting.objective import Objective
from gmm.model import covariance
from gmm.model.mixture import Mixture

_DEPTH = 8
_MOST_NUMBERS = 2**24  # of history, which very large models therefore keep less of


class History:
    """The last EM steps. Vectors are parameters times a metric, which frees them of units."""

    def __init__(self, current: Mixture, successor: Mixture) -> None:
        self._metric, self._successor = _metric(successor), successor
        self._point = _vector(current) * self._metric
        self._step = _vector(successor) * self._metric - self._point
        depth = min(_DEPTH, max(1, _MOST_NUMBERS // len(self._point)))
        # Between consecutive iterations: the change in the EM step, and in where that leads.
        self._bends, self._moves = np.empty((2, depth, len(self._point)))
        self._slowness, self._count = np.ones(depth), 0
        self._reach = 1.0  # the share of the predicted jump that is taken

    def record(self, current: Mixture, successor: Mixture) -> None:
        point = _vector(current) * self._metric
        step = _vector(successor) * self._metric - point
        move, bend, slot = point - self._point, step - self._step, self._count % len(self._bends)
        self._bends[slot], self._moves[slot] = bend, move + bend
        self._slowness[slot] = np.sqrt((move @ move) / (bend @ bend + 1e-200))
        self._point, self._step, self._successor = point, step, successor
        self._count += 1
        if self._count % len(self._bends) == 0:  # the components' scales may have changed
            ratio = _metric(successor) / self._metric
            for vectors in (self._metric, self._point, self._step, self._bends, self._moves):
                vectors *= ratio

    @property
    def step_gain(self) -> float:
        """About what the next EM step gains, in nats a row."""
        return float(self._step @ self._step)

    @property
    def slowness(self) -> float:
        """About how many such steps remain: 1 / (1 - rate), along the slowest recent move."""
        return float(self._slowness.max())

    def propose(self, objective: Objective) -> Mixture | None:
        """A valid mixture beyond the next EM step, if the history suggests one."""
        bends = self._bends[: self._count]
        gram = bends @ bends.T
        if not 0 < gram.trace() < np.inf:
            return None
        gram.flat[:: len(gram) + 1] += 1e-6 * (gram.diagonal() + 1e-8 * gram.trace())
        jump = -np.linalg.solve(gram, bends @ self._step) @ self._moves[: self._count]
        # EM leaves a saddle, while the extrapolation leads back to it: go the other way.
        if jump @ self._step < 0:
            jump = -jump
        for reach in (self._reach, self._reach / 4):
            vector = (self._point + self._step + reach * jump) / self._metric
            if (mixture := _mixture(vector, self._successor, objective)) is not None:
                return mixture
        return None

    def learn(self, improved: bool) -> None:
        self._reach = min(1.0, self._reach * 2) if improved else self._reach / 4


def _parts(mixture: Mixture) -> list[Floats]:
    return [mixture.weights, mixture.means, mixture.blocks, *mixture.categories.values()]


def _vector(mixture: Mixture) -> Floats:
    return np.concatenate(_parts(mixture), axis=None)


def _metric(mixture: Mixture) -> Floats:
    """The root of the Fisher information's diagonal, roughly."""
    roots, blocks = np.sqrt(np.maximum(mixture.weights, 1e-6)), mixture.blocks
    inverse = covariance.variances(blocks) ** -0.5
    shares = covariance.spread(roots if len(blocks) > 1 else np.ones(1), blocks)
    parts = [1 / roots, roots[:, None] * inverse]
    parts.append(covariance.outer(inverse, blocks) * (shares * 0.5**0.5))
    parts += [roots[:, None] / np.sqrt(table) for table in mixture.categories.values()]
    return np.concatenate(parts, axis=None)


def _mixture(vector: Floats, like: Mixture, objective: Objective) -> Mixture | None:
    parts, start = [], 0
    for part in _parts(like):
        parts.append(vector[start : start + part.size].reshape(part.shape))
        start += part.size
    weights, means, blocks, *tables = parts
    if not all(part.min() > 0 for part in (weights, *tables)):
        return None
    categories = dict(zip(like.categories, tables, strict=True))
    try:
        return objective.mixture(weights, means, blocks, categories, like)
    except CollapseError:
        return None
