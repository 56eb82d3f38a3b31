"""What the plots share: colours, settings and labelled axes."""

from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FixedFormatter, FixedLocator

from app.usecases.formatting import number
from app.web.pages.presenter import Feature

INK, MUTED, DATA, ALARM = "#1c2430", "#5d6879", "#d5dbe4", "#c8322b"
# The stylesheet's .c0 to .c7, which mark the components in tables.
COLOURS = ("#2563c9", "#e08a1e", "#1f9d77", "#8b5cc7", "#d1589b", "#2aa5c7", "#8a9a2b", "#9a6a4a")

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a name such as $x^$ is text
    "svg.fonttype": "none",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#b9c1cd",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.columnspacing": 1.2,
}


def colour(component: int) -> str:
    return COLOURS[component % len(COLOURS)]


def text(name: str, most: int = 40) -> str:
    """A user's name, short enough to fit and without the characters that XML forbids."""
    shown = "".join(letter if letter.isprintable() else " " for letter in name)
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def label(axis: Axis, feature: Feature) -> None:
    """Name an axis that runs in the mixture's units, and mark it in the data's."""
    axis.set_label_text(text(feature.name) + (" (log-like scale)" * feature.is_transformed))
    if feature.is_transformed:
        evenly = feature.backward(np.linspace(*axis.get_view_interval(), 7))
        # Each tick is rounded as far as the gap to its neighbour allows.
        gaps = np.maximum(np.minimum(np.diff(evenly)[1:], np.diff(evenly)[:-1]), 1e-300)
        steps = 10 ** np.floor(np.log10(gaps))
        ticks = np.round(evenly[1:-1] / steps) * steps + 0.0
        axis.set_major_locator(FixedLocator(feature.forward(ticks).tolist()))
        axis.set_major_formatter(FixedFormatter(list(map(number, ticks, steps))))
