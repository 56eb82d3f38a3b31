"""What a model's work on a row costs, known before the work is done.

The rates are rounded up from `benchmarks.costs`. Within a factor of two is all that they need.
"""

import numpy as np

import gmm
from gmm.arrays import Floats

_VIEW_COMPONENTS = 16  # that a detector evaluates beside its mixture's
_MULTIPLY_ADD = 1e-10  # seconds, in the kernels for complete rows
_GAP_MULTIPLY_ADD = 3e-10  # in those for missing cells
_COMPONENT = 1e-8  # for each component of each row
_GAP_ROW = 4e-6  # to calibrate a row with missing cells
_REASON = 2e-6
_REASON_BYTES = 450
_NEGLIGIBLE = 1e-3  # seconds, below which nobody looks for missing cells


class RowCost:
    def __init__(self, detector: gmm.Detector) -> None:
        self._width = width = len(detector.schema.features)
        n_components = detector.mixture.n_components
        self._components = k = n_components + _VIEW_COMPONENTS
        self.cells = detector.mixture.n_columns + n_components
        self.score_bytes = 8 * (n_components + 6) + width
        self.scratch_bytes = 8 * (4 * width + 4 * k)
        self._complete = k * (_COMPONENT + _MULTIPLY_ADD * width**2)
        self._worst = self._complete + float(self._of_gaps(np.array(2 * width / 3)))

    def seconds(self, points: Floats) -> float:
        """To score `points`."""
        if (worst := len(points) * self._worst) < _NEGLIGIBLE:
            return worst
        missing = np.isnan(points)
        gaps = np.count_nonzero(missing, axis=1) if missing.any() else np.empty(0)
        return len(points) * self._complete + float(self._of_gaps(gaps[gaps > 0]).sum())

    def of_explaining(self, points: Floats, top: int | None) -> tuple[int, float]:
        """The bytes and seconds."""
        n_reasons = len(points) * min(top or self._width, self._width)
        seconds = self._width * self.seconds(points) + n_reasons * _REASON
        return n_reasons * _REASON_BYTES, seconds

    def _of_gaps(self, n_missing: Floats) -> Floats:
        smaller = np.minimum(n_missing, 2 * (self._width - n_missing)).astype(float)
        multiply_adds = smaller**3 / 2 + smaller * self._width
        seconds: Floats = _GAP_ROW + self._components * _GAP_MULTIPLY_ADD * multiply_adds
        return seconds
