"""A model's plots as SVG, drawn from its stored summaries: no training row is kept."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure

from app.web.pages.outline import Outline, PlotKind
from app.web.pages.plots import boundary, density, features, training
from app.web.pages.plots.style import SETTINGS

# Matplotlib only measures text. The browser draws it, with fonts of its own.
warnings.filterwarnings("ignore", "Glyph .* missing from font", UserWarning)


def draw(outline: Outline, kind: PlotKind, x: int | None = None, y: int | None = None) -> bytes:
    """Not thread-safe: Matplotlib's settings are global."""
    svg = io.BytesIO()
    with matplotlib.rc_context(SETTINGS):
        figure(outline, kind, x, y).savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def figure(outline: Outline, kind: PlotKind, x: int | None = None, y: int | None = None) -> Figure:
    result = Figure(figsize=(5.4, 3.0), layout="constrained")
    axes = result.add_subplot()
    match kind:
        case "trace":
            training.trace(axes, outline.detector.report)
        case "criterion":
            training.criterion(axes, outline.detector.report)
        case "feature":
            features.draw(axes, outline.feature(x))
        case "boundary":
            boundary.draw(axes, outline.pair(x, y))
        case "density":
            density.draw(axes, outline.detector)
    if axes.get_legend_handles_labels()[0]:
        result.legend(loc="outside upper right", ncols=5)
    return result
