"""The log-densities of rows drawn from the model, and which of them are flagged."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

import gmm
from app.usecases.formatting import number, percent
from app.web.pages.plots.style import ALARM, DATA

_MOST_DRAWS, _MOST_CELLS, _BINS = 20_000, 1_000_000, 50
_TAIL = 0.001  # the outer bars take this share each, or a far draw would squeeze all the others


def draw(axes: Axes, detector: gmm.Detector) -> None:
    n_draws = min(_MOST_DRAWS, _MOST_CELLS // len(detector.features))
    scores = detector.score(detector.sample(n_draws, seed=0)[0])
    heights = scores.log_density.clip(*np.quantile(scores.log_density, [_TAIL, 1 - _TAIL]))
    counts, edges = np.histogram(heights, _BINS)
    flagged = np.histogram(heights[scores.is_anomaly], edges)[0]

    axes.stairs(counts / n_draws, edges, fill=True, color=DATA, label="drawn rows")
    name = f"flagged at a rate of {percent(detector.false_alarm_rate)}"
    axes.stairs(flagged / n_draws, edges, fill=True, color=ALARM, label=name)
    # After a transform, the threshold is not on this scale.
    limit = detector.threshold
    if limit is not None and np.array_equal(scores.is_anomaly, scores.log_density <= limit):
        axes.axvline(limit, color=ALARM, linestyle="--", label=f"threshold {number(limit)}")
    axes.set(xlabel="Log-density", ylabel="Share of rows", yscale="log", ylim=(0.5 / n_draws, None))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
