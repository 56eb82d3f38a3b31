"""The components' ellipses in the plane of two features, and the anomaly boundary."""

import numpy as np
from matplotlib.axes import Axes

import gmm
from app.errors import InvalidError
from app.usecases.wording import percent
from app.web.pages.outline import Feature
from app.web.pages.plots.style import ALARM, colour, label
from gmm.model import covariance

_GRID, _DRAWS = 160, 50_000
_MOST_ELLIPSES = 64


def draw(axes: Axes, pair: list[Feature]) -> None:
    if not pair:
        raise InvalidError("this model has fewer than two numeric features that vary")
    detector, plane = pair[0].detector, _marginal(pair)
    level, name = detector.threshold, "anomaly boundary"
    if len(detector.features) > 2:  # the threshold is a density in more dimensions than these
        draws = plane.score(plane.sample(_DRAWS, seed=0)[0]).log_density
        level = float(np.quantile(draws, detector.false_alarm_rate))
        name = f"boundary in this plane ({percent(detector.false_alarm_rate)} outside)"

    # Every component is in view out to where it alone would reach the level, and a little more.
    depth = plane.score(plane.means).log_density.max() - level
    reach = float(np.sqrt(2 * np.clip(depth, 3, 100)) + 0.6)
    x, y = np.meshgrid(*(np.linspace(*feature.span(reach), _GRID) for feature in pair))
    heights = plane.score(np.column_stack([x.ravel(), y.ravel()])).log_density.reshape(x.shape)
    heights = (heights - level).clip(-50, 50)
    axes.contourf(x, y, heights, [-51, 0], colors=ALARM, alpha=0.05)
    axes.contour(x, y, heights, [0], colors=ALARM, linewidths=1.2, linestyles="--")
    axes.plot([], [], "--", color=ALARM, linewidth=1.2, label=name)

    angles = np.linspace(0, 2 * np.pi, 73)
    circle = np.array([np.cos(angles), np.sin(angles)])
    for k in np.argsort(-plane.weights)[:_MOST_ELLIPSES].tolist():
        outline = np.linalg.cholesky(plane.covariances[k]) @ circle
        for radius in (1, 2):
            ellipse = plane.means[k][:, None] + radius * outline
            axes.fill(*ellipse, facecolor=(colour(k), 0.16), edgecolor=colour(k), linewidth=0.9)
        axes.annotate(str(k), tuple(plane.means[k]), ha="center", va="center", weight="bold")
    label(axes.xaxis, pair[0])
    label(axes.yaxis, pair[1])


def _marginal(pair: list[Feature]) -> gmm.Mixture:
    plane = pair[0].detector.mixture.marginal([feature.position for feature in pair])
    covariances = np.broadcast_to(covariance.matrices(plane.blocks), (plane.n_components, 2, 2))
    return gmm.Mixture(plane.weights, plane.means, covariances)
