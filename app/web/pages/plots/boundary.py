"""The components' ellipses in the plane of two features, and the anomaly boundary."""

import numpy as np
from matplotlib.axes import Axes

import gmm
from app.errors import InvalidError
from app.usecases.formatting import percent
from app.web.pages.plots.style import ALARM, colour, label
from app.web.pages.presenter import Feature
from gmm.model import covariance

_GRID, _DRAWS = 400, 50_000
_MOST_ELLIPSES, _MOST_NUMBERED = 64, 12
# In view: all but the tails, so that a light, wide component does not shrink the rest to a dot.
_TAIL, _MARGIN = 0.001, 0.2


def draw(axes: Axes, pair: list[Feature]) -> None:
    if not pair:
        raise InvalidError("this model has fewer than two numeric features that vary")
    detector, plane = pair[0].detector, _marginal(pair)
    rate = detector.false_alarm_rate
    draws = plane.sample(_DRAWS, seed=0)[0]
    low, high = np.quantile(draws, [_TAIL, 1 - _TAIL], axis=0)
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    x, y = np.meshgrid(*np.linspace(low, high, _GRID).T)

    if len(detector.schema.features) == 2:  # a point of the plane is a whole row, and has a flag
        rows = np.empty((x.size, 2))
        for feature, cells in zip(pair, (x, y), strict=True):
            rows[:, feature.position] = feature.backward(cells.ravel())
        heights, name = np.log(detector.score(rows).p_value / rate), "anomaly boundary"
    else:
        level = np.quantile(plane.score(draws).log_density, rate)
        heights = plane.score(np.column_stack([x.ravel(), y.ravel()])).log_density - level
        name = f"boundary in this plane ({percent(rate)} outside)"
    heights = heights.reshape(x.shape).clip(-50, 50)
    axes.contourf(x, y, heights, [-51, 0], colors=ALARM, alpha=0.05)
    axes.contour(x, y, heights, [0], colors=ALARM, linewidths=1.2, linestyles="--")
    axes.plot([], [], "--", color=ALARM, linewidth=1.2, label=name)

    angles = np.linspace(0, 2 * np.pi, 73)
    circle = np.array([np.cos(angles), np.sin(angles)])
    for rank, k in enumerate(np.argsort(-plane.weights)[:_MOST_ELLIPSES].tolist()):
        outline = np.linalg.cholesky(plane.covariances[k]) @ circle
        for radius in (1, 2):
            ellipse = plane.means[k][:, None] + radius * outline
            axes.fill(*ellipse, facecolor=(colour(k), 0.16), edgecolor=colour(k), linewidth=0.9)
        if rank < _MOST_NUMBERED:
            axes.annotate(str(k), tuple(plane.means[k]), ha="center", va="center", weight="bold")
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    label(axes.xaxis, pair[0])
    label(axes.yaxis, pair[1])


def _marginal(pair: list[Feature]) -> gmm.Mixture:
    plane = pair[0].detector.mixture.marginal([feature.position for feature in pair])
    covariances = np.broadcast_to(covariance.matrices(plane.blocks), (plane.n_components, 2, 2))
    return gmm.Mixture(plane.weights, plane.means, covariances)
