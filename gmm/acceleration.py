"""Anderson acceleration: EM's recent steps say where its next many would lead."""

from collections import deque

import numpy as np

from gmm import covariance
from gmm.arrays import Floats
from gmm.errors import CollapseError
from gmm.mixture import Mixture
from gmm.objective import Objective

_DEPTH = 8
_MOST_NUMBERS = 2**24  # of history, which very large models therefore keep less of


class History:
    """The last EM steps, as pairs of parameter vectors."""

    def __init__(self) -> None:
        self._points: deque[Floats] = deque()
        self._steps: deque[Floats] = deque()
        self._reach = 1.0  # the share of the predicted jump that is taken
        self._ridge = 1e-6

    def record(self, current: Mixture, successor: Mixture) -> None:
        point = _vector(current)
        if len(self._points) > min(_DEPTH, max(1, _MOST_NUMBERS // len(point))):
            self._points.popleft()
            self._steps.popleft()
        self._points.append(point)
        self._steps.append(_vector(successor) - point)
        self._successor, metric = successor, _metric(successor)
        self._step = self._steps[-1] * metric
        self._moves = np.diff(self._points, axis=0)
        self._bends = np.diff(self._steps, axis=0)
        self._scaled_moves, self._scaled_bends = self._moves * metric, self._bends * metric

    @property
    def step_gain(self) -> float:
        """About what the last recorded step gains, in nats a row."""
        return float(self._step @ self._step)

    @property
    def slowness(self) -> float:
        """About how many such steps remain: 1 / (1 - rate), along the slowest recent move."""
        moves = np.einsum("ij,ij->i", self._scaled_moves, self._scaled_moves)
        bends = np.einsum("ij,ij->i", self._scaled_bends, self._scaled_bends)
        return float(np.sqrt((moves / np.maximum(bends, 1e-200)).max(initial=1)))

    def propose(self, objective: Objective) -> Mixture | None:
        """A valid mixture beyond the last EM step, if the history suggests one."""
        bends = self._scaled_bends
        gram = bends @ bends.T
        if not len(gram) or not 0 < gram.trace() < np.inf:
            return None
        gram.flat[:: len(gram) + 1] += self._ridge * (gram.diagonal() + 1e-8 * gram.trace())
        blend = np.linalg.solve(gram, bends @ self._step)
        jump = -blend @ (self._moves + self._bends)
        # EM leaves a saddle, while the extrapolation leads back to it: go the other way.
        if blend @ (self._scaled_moves + bends) @ self._step > 0:
            jump = -jump
        for reach in (self._reach, self._reach / 4):
            vector = self._points[-1] + self._steps[-1] + reach * jump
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
    """The root of the Fisher information's diagonal, roughly. It frees distances of units."""
    roots, blocks = np.sqrt(mixture.weights), mixture.blocks
    inverse = covariance.variances(blocks) ** -0.5
    shares = covariance.spread(roots if len(blocks) > 1 else np.ones(1), blocks)
    parts = [1 / np.maximum(roots, 1e-3), roots[:, None] * inverse]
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
        return objective.mixture(weights, means, blocks, categories)
    except CollapseError:
        return None
