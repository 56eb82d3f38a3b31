"""A model's plots as SVG, drawn from its stored summaries: no training row is kept."""

import io
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.usecases.evaluation import EvaluationReport
from app.web.pages.outline import Outline, PlotKind
from app.web.pages.plots import boundary, curves, cycle, density, features, training
from app.web.pages.plots.style import SETTINGS

# Matplotlib only measures text. The browser draws it, with fonts of its own.
warnings.filterwarnings("ignore", "Glyph .* missing from font", UserWarning)


def draw(outline: Outline, kind: PlotKind, x: int | None = None, y: int | None = None) -> bytes:
    return _svg(lambda: figure(outline, kind, x, y))


def draw_curves(report: EvaluationReport, kind: curves.Kind, own_rate: float) -> bytes:
    return _svg(lambda: _figure(lambda axes: curves.draw(axes, report, kind, own_rate)))


def figure(outline: Outline, kind: PlotKind, x: int | None = None, y: int | None = None) -> Figure:
    return _figure(
        {
            "trace": lambda axes: training.trace(axes, outline.detector.report),
            "criterion": lambda axes: training.criterion(axes, outline.detector.report),
            "feature": lambda axes: features.draw(axes, outline.feature(x)),
            "boundary": lambda axes: boundary.draw(axes, outline.pair(x, y)),
            "cycle": lambda axes: cycle.draw(
                axes, outline.cycle(x), outline.detector.options.timezone
            ),
            "density": lambda axes: density.draw(axes, outline.detector),
        }[kind]
    )


def _figure(fill: Callable[[Axes], None]) -> Figure:
    result = Figure(figsize=(5.4, 3.0), layout="constrained")
    fill(axes := result.add_subplot())
    if axes.get_legend_handles_labels()[0]:
        result.legend(loc="outside upper right", ncols=5)
    return result


def _svg(make: Callable[[], Figure]) -> bytes:
    """Not thread-safe: Matplotlib's settings are global."""
    with matplotlib.rc_context(SETTINGS):
        make().savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()
