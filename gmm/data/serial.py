"""Dependence between rows that follow each other in time."""

from collections.abc import Iterator

import numpy as np

from gmm.arrays import Floats

_FEWEST_ROWS = 32  # below this, no dependence can be told from chance
_SORTED_SHARE = 0.9  # a column whose steps go one way this often was a key of sorting
_BORDER_SLACK = 0.15  # what the few borders between sorted clusters add to the log contrast
_STANDARD_ERRORS = 3.5  # for a chance of about 1 in 4,000 a column
_STRETCHES = 8  # a random series orders this many medians once in 20,000 times


def is_time_series(values: Floats, rng: np.random.Generator) -> bool:
    """Whether neighbouring rows are more alike than sorting would make them.

    In a short window of independent rows, the first and the second half differ as much as the even
    and the odd rows do. In a time series they differ more. Medians over windows ignore the few that
    straddle a border between sorted clusters.
    """
    n, signs = len(values), np.resize([1.0, -1.0], len(values))
    for cells in values.T if n >= _FEWEST_ROWS else ():
        if _one_way(cells) > _SORTED_SHARE:
            continue
        ranks = _ranks(cells, rng)
        sums, alternating = _running(ranks), _running(ranks * signs)
        for m in _lengths(4, max(4, n // 100)):
            halves = _middle(abs(2 * sums[m:-m] - sums[: -2 * m] - sums[2 * m :]))
            interleaved = _middle(abs(alternating[2 * m :] - alternating[: -2 * m]))
            error = 1.35 * (m / n) ** 0.5  # of the log of their ratio
            if halves > interleaved * np.exp(_BORDER_SLACK + _STANDARD_ERRORS * error):
                return True
    return False


def design_effect(series: Floats) -> float:
    """How many consecutive values are worth one independent value.

    It is the most by which means of overlapping batches, of any length, vary more than they would
    if the values were independent.
    """
    n, centred = len(series), series - series.mean()
    sums, variance, lengths = _running(centred), centred.var(), [1.0]
    for m in _lengths(2, n // 8) if variance else ():
        lengths.append(float(np.mean((sums[m:] - sums[:-m]) ** 2) / (m * (1 - m / n) * variance)))
    return max(lengths)


def autoregressive_effect(series: Floats) -> float:
    """`design_effect` of an AR(1) series with this rank correlation, which no incident sways."""
    ranks = np.sort(series).searchsorted(series) / len(series)
    if not ranks.any():
        return 1.0
    correlation = np.clip(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()), 0, 1 - 1e-9)
    return float((1 + correlation) / (1 - correlation))


def creeps(cells: Floats) -> bool:
    """Whether a column rises, or falls, through every stretch, and by more than its noise."""
    cells = cells[abs(cells) < 1e100]
    if len(cells) < _FEWEST_ROWS:
        return False
    ordered = np.sort(cells[: len(cells) // _STRETCHES * _STRETCHES].reshape(_STRETCHES, -1))
    low, middle, high = ordered[:, np.arange(1, 4) * ordered.shape[1] // 4].T
    steps, trend = np.diff(middle), middle[-1] - middle[0]
    return bool((steps * np.sign(trend) > 0).all() and abs(trend) > np.median(high - low))


def _one_way(cells: Floats) -> float:
    """The share of a column's changes that go in their commoner direction."""
    rises, falls = (cells[1:] > cells[:-1]).sum(), (cells[1:] < cells[:-1]).sum()
    return float(max(rises, falls) / (rises + falls)) if rises + falls else 1.0


def _ranks(cells: Floats, rng: np.random.Generator) -> Floats:
    """Centred on 0, with ties in random order."""
    order, ranks = rng.permutation(len(cells)), np.empty(len(cells))
    ranks[order[np.argsort(cells[order])]] = np.linspace(-1, 1, len(cells))
    return ranks


def _middle(values: Floats) -> float:
    """A median at a tenth of the cost of NumPy's, which also looks for NaN."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _running(series: Floats) -> Floats:
    return np.concatenate([[0], series.cumsum()])


def _lengths(shortest: int, longest: int) -> Iterator[int]:
    while shortest <= longest:
        yield shortest
        shortest *= 2
