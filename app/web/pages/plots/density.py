"""The log-densities of held-out rows, read back from the calibration curve, and the threshold."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

import gmm
from app.usecases.wording import number, percent
from app.web.pages.plots.style import ALARM, DATA


def draw(axes: Axes, detector: gmm.Detector) -> None:
    curve, threshold = detector.calibration.curves[0], detector.threshold
    top = -curve.surprises[0]
    reach = max(top - threshold, 1e-3)
    bins = int(np.clip(2 * detector.calibration.n_units**0.4, 8, 40))
    # One edge lies on the threshold, so that each bar is wholly flagged or not.
    steps = np.arange(-(bins // 3), bins + 1)
    edges = threshold + reach / bins * steps
    at_or_below = curve.p_values(edges)  # which is what a p-value is
    at_or_below[0], at_or_below[-1] = 0, 1  # the outer bars take the tails
    shares = np.diff(at_or_below)

    axes.stairs(shares, edges, fill=True, color=DATA, label="held-out rows")
    axes.stairs(shares * (steps[:-1] < 0), edges, fill=True, color=ALARM, label="flagged")
    name = f"threshold {number(threshold)} ({percent(detector.false_alarm_rate)})"
    axes.axvline(threshold, color=ALARM, linestyle="--", linewidth=1.2, label=name)
    units = " (after transforms)" if detector.transforms.by_feature else ""
    axes.set(xlabel=f"Log-density{units}", ylabel="Share of rows")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
