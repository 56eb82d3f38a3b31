"""What a sample says about each column: its scale, and how finely it was recorded."""

from dataclasses import dataclass

import numpy as np

from gmm.arrays import Array, Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.data.schema import known_codes
from gmm.errors import DataError

LARGEST = 1e100  # beyond this, or its inverse, squares leave the range of float64
_FEW_TIES = 0.02  # the share of cells with a repeated value, under which a column is continuous
_FEW_VALUES = 3  # so few are point masses, such as a yes or no, rather than a rounded quantity
_POINT_MASS = 0.2  # of the cells on one value, for its width to follow the other values' scale
_SHOWN_LEVELS = 12  # how many of a column's commonest levels the embedding tells apart


@dataclass(frozen=True)
class Columns:
    """Arrays run over the numeric columns."""

    numeric: Integers  # their positions in a row
    means: Floats
    variances: Floats  # at least the floor
    steps: Floats  # the width of a repeated value's cell; 0 for a continuous column
    constant: Flags
    on_grid: Flags  # evenly spaced values, which repeat by chance
    level_counts: dict[int, Floats]  # by categorical column; the last is for unseen levels

    @classmethod
    def of(cls, rows: Rows, softness: float = 0.3) -> "Columns":
        """`softness` is the width of a point mass, against the scale of the values beside it."""
        n_levels, weights = rows.schema.n_levels, rows.frequencies
        facts, level_counts = [], dict[int, Array]()
        for j, name in enumerate(rows.schema.features):
            cells = np.ascontiguousarray(rows.values[:, j])
            seen = ~np.isnan(cells)
            if not seen.any():
                raise DataError(f"column {name!r} has no values; leave it out", column=name)
            if j in n_levels:
                codes = known_codes(cells[seen], n_levels[j])
                level_counts[j] = np.bincount(codes, weights[seen], n_levels[j] + 1)
            else:
                facts.append((j, *_describe(name, cells[seen], rows.weights, seen, softness)))
        numeric, means, variances, steps, constant, on_grid = np.reshape(facts, (-1, 6)).T.copy()
        return cls(
            numeric.astype(int), means, variances, steps, constant > 0, on_grid > 0, level_counts
        )

    @property
    def floor(self) -> Floats:
        """The variance of rounding to the step. No component is narrower."""
        return self.steps**2 / 12

    @property
    def level_smoothing(self) -> dict[int, Floats]:
        """Pseudo-counts. A new level is as likely as a rare one only if some were seen once."""
        smoothing = {}
        for j, counts in self.level_counts.items():
            smoothing[j] = np.full(len(counts), min(0.5, 2 / len(counts)))
            if not ((counts > 0) & (counts <= 1)).any():
                smoothing[j][-1] *= 1e-3
        return smoothing

    def embed(self, values: Floats) -> Floats:
        """Rows as points without units or missing cells: standard scores, then level indicators."""
        scores = (values[:, self.numeric] - self.means) / np.sqrt(self.variances)
        parts = [np.where(np.isnan(scores), 0, scores)]
        for j, counts in self.level_counts.items():
            commonest = np.argsort(-counts[:-1], kind="stable")[:_SHOWN_LEVELS]
            parts.append((values[:, j, None] == commonest) * 2**0.5)
        return np.hstack(parts) if self.level_counts else parts[0]

    def dequantized(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Each rounded value spread out again, so that no spike can profit from the rounding.

        A real point mass stays one: its cell is as narrow as the other values' spacing.
        """
        rounded = self.steps > 0
        if not rounded.any():
            return rows
        values = rows.values.copy()
        # Triangular noise joins neighbouring cells by a slope; uniform noise would leave a step.
        noise = rng.triangular(-1, 0, 1, (len(rows), rounded.sum()))
        values[:, self.numeric[rounded]] += noise * self.steps[rounded]
        return rows.holding(values)


def _describe(
    name: str, cells: Floats, weights: Floats | None, seen: Flags, softness: float
) -> tuple[float, float, float, bool, bool]:
    """One numeric column's mean, variance, step, and whether it is constant or on a grid."""
    if weights is None:
        values, counts = np.unique(cells, return_counts=True)
    else:
        values, index = np.unique(cells, return_inverse=True)
        counts = np.bincount(index, weights[seen])
    largest, extent = max(-values[0], values[-1]), values[-1] - values[0]
    if largest > LARGEST or 0 < extent < 1 / LARGEST:
        fault = f"holds {largest:.3g}" if largest > 1 else f"spans only {extent:.3g}"
        raise DataError(
            f"column {name!r} {fault}, whose square is out of range; rescale it", None, name
        )
    if extent <= 1e-14 * largest:
        # Wide enough to forgive float32, and narrow enough to tell whole numbers apart.
        step = max(3e-7 * largest, 1 / LARGEST) if largest else 3e-7
        step = min(step, max(0.1, 1e-12 * largest)) if largest % 1 == 0 else step
        return values[0], step**2 / 12, step, True, True
    mean = values[0] + (values - values[0]) @ counts / counts.sum()
    variance = (values - mean) ** 2 @ counts / counts.sum()
    if counts[counts > 1].sum() < _FEW_TIES * counts.sum():
        return mean, variance, 0.0, False, False
    spacings = np.sort(np.diff(values))
    step = spacings[len(spacings) // 4]
    on_grid = spacings[0] > 0.9 * step
    if len(values) <= _FEW_VALUES:
        step *= 0.75
    elif counts.max() > _POINT_MASS * counts.sum():
        step = max(step, softness * (_reach(values, counts) - step))
    # In a column that seldom varies, any change is news.
    return mean, variance, min(step, 1.5 * variance**0.5), False, on_grid


def _reach(values: Floats, counts: Array) -> float:
    """The scale of the values that trail away from a point mass; a tenth of it if they lie apart.

    It is the first quartile of their distances from each other, which far clusters hardly move.
    """
    mode = counts.argmax()
    others, weights = np.delete(values, mode), np.delete(counts, mode)
    spaced = others[weights.cumsum().searchsorted((np.arange(64) + 0.5) / 64 * weights.sum())]
    distances = (spaced[:, None] - spaced).ravel()
    scale = float(np.quantile(distances[distances > 0], 0.25)) if distances.any() else 0.0
    return scale if np.sort(abs(spaced - values[mode]))[2] <= 2 * scale else scale / 10
