"""What a model's work on a row costs, known before the work is done.

The rates are taken from `benchmarks.costs`. Within a factor of three is all that they need.
"""

import numpy as np

import gmm
from gmm.arrays import Floats, Integers
from gmm.detection.explanation import MOST_WILD
from gmm.kernels.layout import TILE
from gmm.kernels.simd import NARROW

_VIEW_COMPONENTS = 32  # full ones beside the mixture's, and about as many diagonal ones
_FULL_VIEWS_UP_TO = 64  # features
_MULTIPLY_ADD = 5e-11  # seconds, in the kernels for complete rows
_MISSING_MULTIPLY_ADD = 3e-10  # in those for missing cells
_COMPONENT = 3e-9  # for each component of each row
_MISSING_CELL = 4e-8  # for each component of each missing cell
_PREDICTION, _PREDICTION_BYTES = 4e-7, 200  # for each cell that is explained
_REASON, _REASON_BYTES = 7e-7, 450  # for each that is listed
_NEGLIGIBLE = 1e-3  # seconds, below which nobody looks for missing cells


class RowCost:
    def __init__(self, detector: gmm.Detector) -> None:
        mixture = detector.mixture
        d, k = mixture.n_columns, mixture.n_components
        self._d, self._n_directed = d, int(np.count_nonzero(detector.views.sides))
        self._lanes = -(-k // NARROW) * NARROW  # as the kernels for missing cells count them
        self._diagonal, self._full_views = mixture.structure.diagonal, d <= _FULL_VIEWS_UP_TO
        self.cells = d + k
        self.score_bytes = 8 * (k + 6) + d
        self.scratch_bytes = 8 * (6 * d + 4 * k + 20)
        own = k * d * (4 if self._diagonal else d)
        views = _VIEW_COMPONENTS * d * (8 + d * self._full_views)
        dense = _COMPONENT * (k + 2 * _VIEW_COMPONENTS) + _MULTIPLY_ADD * (own + views)
        # A cell on the harmless side of `direction` is scored as if it were missing.
        self.complete_seconds = dense + float(self._of_hiding(0, self._n_directed))
        self._worst_seconds = self.complete_seconds + float(self._of_hiding(0, d))

    def of_scoring(self, points: Floats) -> tuple[int, float]:
        """The bytes of scratch memory for missing cells, and the seconds."""
        if (worst := len(points) * self._worst_seconds) < _NEGLIGIBLE:
            return 0, worst
        seconds, missing = len(points) * self.complete_seconds, np.isnan(points)
        if not (self._n_directed or missing.any()):
            return 0, seconds
        n_missing = np.count_nonzero(missing, axis=1)
        nbytes = self._missing_bytes(int(n_missing.sum()) + len(points) * self._n_directed)
        return nbytes, seconds + float(self._of_hiding(n_missing, 0).sum())

    def of_explaining(self, points: Floats, top: int | None) -> tuple[int, int, float]:
        """The bytes of the reasons, those of scratch memory, and the seconds.

        A row is scored. Then the mixture or a view's member predicts each cell, without the
        missing, harmless and wild ones.
        """
        n_reasons = len(points) * min(top or self._d, self._d)
        for_missing, seconds = self.of_scoring(points)
        lanes = max(self._lanes, _VIEW_COMPONENTS * self._full_views)
        hiding = self._of_hiding(np.isnan(points).sum(axis=1), self._n_directed + MOST_WILD)
        seconds += 2 * lanes / self._lanes * float(hiding.sum())
        seconds += points.size * (_PREDICTION + lanes * self._d * _MULTIPLY_ADD)
        scratch = points.size * _PREDICTION_BYTES + for_missing
        return n_reasons * _REASON_BYTES, scratch, seconds + n_reasons * _REASON

    def _of_hiding(self, n_missing: Integers | int, more: int) -> Floats:
        """The most seconds that a row takes for its missing cells and up to so many `more`.

        That is worst at two thirds of the cells. From there on, the observed ones set the cost.
        """
        hidden = np.maximum(n_missing, np.minimum(n_missing + more, 2 * self._d / 3))
        side = np.minimum(hidden, 2 * (self._d - hidden)).clip(0)
        multiply_adds = 0 if self._diagonal else side**3 / 2 + side * self._d
        each: Floats = _MISSING_CELL * hidden + _MISSING_MULTIPLY_ADD * multiply_adds
        return self._lanes * each

    def _missing_bytes(self, n_cells: int) -> int:
        """The library takes a tile of rows at a time, or more if they are narrow."""
        return 64 * min(n_cells * self._lanes, max(TILE * self._d * self._lanes, 2**20))
