"""One feature: the mixture and its components over the training data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from app.usecases.formatting import number
from app.web.pages.plots.style import ALARM, DATA, INK, MUTED, colour, label, text
from app.web.pages.presenter import Feature
from gmm.arrays import Floats

_MOST_COMPONENTS, _MOST_LEVELS = 32, 10


def draw(axes: Axes, feature: Feature) -> None:
    if feature.levels:
        _levels(axes, feature, feature.levels)
    elif feature.is_continuous:
        _densities(axes, feature)
    else:
        value = feature.detector.summaries[feature.position].values[0]
        axes.text(0.5, 0.5, f"Always {number(value)} in training", ha="center", color=MUTED)
        axes.set(xlabel=text(feature.name), xticks=[], yticks=[])


def _densities(axes: Axes, feature: Feature) -> None:
    detector, (edges, masses) = feature.detector, _histogram(feature)
    weights, widths = detector.mixture.weights, np.diff(edges)
    heaviest = np.argsort(-weights)[:_MOST_COMPONENTS]
    is_alone = len(detector.schema.features) == 1  # then the plot shows where flags begin
    low, high = feature.span(4 if is_alone else 3)
    margin = (edges[-1] - edges[0]) * (1 if is_alone else 0.2)
    low = np.clip(low, edges[0] - margin, edges[0])
    high = np.clip(high, edges[-1], edges[-1] + margin)
    # Points near each mean, or a narrow component would fall between those of the grid.
    near = feature.means[heaviest] + np.linspace(-4, 4, 17)[:, None] * feature.deviations[heaviest]
    x = np.unique(np.append(np.linspace(low, high, 300), near.clip(low, high)))

    parts = weights * _normal(x, feature.means, feature.deviations)
    estimate = _normal(x, edges[:-1] + widths / 2, 0.8 * widths) @ masses
    axes.stairs(masses / widths, edges, fill=True, color=DATA, label="data")
    axes.plot(x, estimate, ":", color=MUTED, label="kernel estimate")
    for k in heaviest.tolist():
        axes.fill_between(x, parts[:, k], facecolor=(colour(k), 0.16), edgecolor=colour(k))
    axes.plot(x, parts.sum(axis=1), color=INK, linewidth=1.4, label="mixture")
    if is_alone:
        flagged = detector.score(feature.backward(x)[:, None]).is_anomaly
        band = axes.get_xaxis_transform()
        axes.fill_between(
            x, 1, where=flagged, transform=band, facecolor=(ALARM, 0.08), label="flagged"
        )
    tallest = (masses / widths).max()  # a point mass's spike must not flatten everything else
    axes.set(xlim=(low, high), ylim=(0, 1.05 * np.clip(parts.sum(1).max(), tallest, 2 * tallest)))
    axes.set(ylabel="Density", yticks=[])
    label(axes.xaxis, feature)


def _histogram(feature: Feature) -> tuple[Floats, Floats]:
    """Edges in the mixture's units, and the share of rows between them."""
    summary = feature.summary
    edges, masses = feature.forward(summary.edges), np.array(summary.masses)
    low, high = feature.span(4)
    if not feature.is_transformed and edges[-1] - edges[0] < 3 * (high - low):
        return edges, masses
    # The stored bins are too coarse for a long tail or beside a wild value: use the quantiles.
    values = feature.forward(summary.values)
    edges = np.linspace(max(low, values[0]), min(high, values[-1]), min(len(masses), 24) + 1)
    if not (np.diff(edges) > 0).all():  # the mixture lies beside the rows, or on one value
        edges = np.linspace(low, high, 10)
    below = np.interp(edges, values, summary.cumulative)
    return edges, np.diff(np.where(edges <= values[0], 0, below))


def _normal(x: Floats, means: Floats, deviations: Floats) -> Floats:
    scores = ((x[:, None] - means) / deviations).clip(-30, 30)
    density: Floats = np.exp(-(scores**2) / 2) / (deviations * np.sqrt(2 * np.pi))
    return density


def _levels(axes: Axes, feature: Feature, levels: tuple[str, ...]) -> None:
    mixture, summary = feature.detector.mixture, feature.detector.summaries[feature.position]
    shares = dict(zip(summary.values, np.diff(summary.cumulative, prepend=0), strict=True))
    observed = np.array([shares.get(code, 0) for code in range(len(levels))])
    shown = np.argsort(-observed, kind="stable")[:_MOST_LEVELS]
    rows = np.arange(len(shown))
    parts = mixture.weights[:, None] * mixture.categories[feature.position][:, shown]

    axes.barh(rows, observed[shown], 0.8, color=DATA, label="data")
    heaviest = np.argsort(-mixture.weights)[:_MOST_COMPONENTS]
    for k, end in zip(heaviest.tolist(), parts[heaviest].cumsum(axis=0), strict=True):
        axes.barh(rows, parts[k], 0.3, left=end - parts[k], color=colour(k))
    axes.plot(parts.sum(axis=0), rows, "|", color=INK, markersize=12, label="mixture")
    axes.set_yticks(rows, [text(levels[code], 20) for code in shown])
    some = f", commonest {len(shown)} of {len(levels)} levels" * (len(shown) < len(levels))
    axes.set(xlabel=f"{text(feature.name)} (share of rows{some})")
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
