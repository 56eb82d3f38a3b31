"""Anderson acceleration: EM's recent steps say where its next many would lead."""

import math

import numpy as np

from gmm.arrays import Floats
from gmm.errors import CollapseError
from gmm.fitting.objective import Objective
from gmm.model import covariance
from gmm.model.mixture import Mixture

_DEPTH = 8  # steps that are remembered
_MOST_NUMBERS = 2**24  # of history, which very large models therefore keep less of
_RIDGE = 1e-6  # keeps the least-squares problem solvable when the steps are nearly parallel


class History:
    """The last EM steps. Vectors are parameters times a metric, which frees them of units."""

    def __init__(self, current: Mixture, successor: Mixture) -> None:
        self._metric, self._successor = _metric(successor), successor
        self._image = _vector(successor) * self._metric
        self._step = self._image - _vector(current) * self._metric
        depth = min(_DEPTH, max(1, _MOST_NUMBERS // len(self._step)))
        # Between consecutive iterations: the change in the EM step, and in where that leads.
        self._step_changes, self._image_changes = np.empty((2, depth, len(self._step)))
        self._gram = np.zeros((depth, depth))  # of the step changes
        self._slowness, self._count = [1.0] * depth, 0
        self._damping = 1.0  # the fraction of the predicted jump that is taken

    def record(self, current: Mixture, successor: Mixture) -> None:
        image = _vector(successor) * self._metric
        step = image - _vector(current) * self._metric
        slot, self._count = self._count % len(self._gram), self._count + 1
        change = np.subtract(step, self._step, self._step_changes[slot])
        move = np.subtract(image, self._image, self._image_changes[slot]) - change
        products = self._step_changes[: self._count].dot(change)
        self._gram[slot, : self._count] = self._gram[: self._count, slot] = products
        self._slowness[slot] = math.sqrt(move.dot(move) / (products[slot] + 1e-200))
        self._image, self._step, self._successor = image, step, successor
        if slot == len(self._gram) - 1:  # the components' scales may have changed
            ratio = _metric(successor) / self._metric
            for each in (self._metric, image, step, self._step_changes, self._image_changes):
                each *= ratio
            self._gram = self._step_changes @ self._step_changes.T

    @property
    def step_gain(self) -> float:
        """About what the next EM step gains, in nats a row."""
        return float(self._step.dot(self._step))

    @property
    def slowness(self) -> float:
        """About how many such steps remain: 1 / (1 - rate), along the slowest recent move."""
        return max(self._slowness)

    def propose(self, objective: Objective) -> Mixture | None:
        """A valid mixture beyond the next EM step, if the history suggests one."""
        n = self._count
        gram = self._gram[:n, :n].copy()
        diagonal = gram.ravel()[:: len(gram) + 1]
        if not 0 < (trace := sum(diagonal.tolist())) < math.inf:
            return None
        diagonal += _RIDGE * (diagonal + 1e-8 * trace)
        jump = np.linalg.solve(gram, self._step_changes[:n].dot(self._step))
        jump = jump.dot(self._image_changes[:n])
        # EM leaves a saddle, while the extrapolation leads back to it: always go EM's way.
        damping = math.copysign(self._damping, jump.dot(self._step))
        for fraction in (damping, damping / 4):
            vector = (self._image + fraction * jump) / self._metric
            if (mixture := _mixture(vector, self._successor, objective)) is not None:
                return mixture
        return None

    def adapt(self, improved: bool) -> None:
        """Jump further after a success, and less far after a failure."""
        self._damping = min(1.0, self._damping * 2) if improved else self._damping / 4


def _parts(mixture: Mixture) -> list[Floats]:
    return [mixture.weights, mixture.means, mixture.blocks, *mixture.categories.values()]


def _vector(mixture: Mixture) -> Floats:
    return np.concatenate(_parts(mixture), axis=None)


def _metric(mixture: Mixture) -> Floats:
    """The root of the Fisher information's diagonal, roughly."""
    roots, blocks = np.sqrt(np.maximum(mixture.weights, 1e-6)), mixture.blocks
    inverse = covariance.variances(blocks) ** -0.5
    behind = covariance.spread(roots, blocks) if len(blocks) > 1 else 1
    parts = [1 / roots, roots[:, None] * inverse]
    parts.append(covariance.outer(inverse, blocks) * (behind * 0.5**0.5))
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
