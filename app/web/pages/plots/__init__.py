"""A model's plots as SVG, drawn from its stored summaries: no training row is kept."""

import io
import warnings
from typing import cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.usecases.evaluation import EvaluationReport
from app.web.pages.plots import boundary, curves, cycle, density, features, training
from app.web.pages.plots.style import SETTINGS
from app.web.pages.presenter import PlotKind, Presenter

matplotlib.rcParams.update(SETTINGS)
# Matplotlib only measures text. The browser draws it, with fonts of its own.
warnings.filterwarnings("ignore", "Glyph .* missing from font", UserWarning)


def of_model(model: Presenter, kind: PlotKind, x: int | None = None, y: int | None = None) -> Axes:
    axes, detector = _new_axes(), model.detector
    match kind:
        case "trace":
            training.trace(axes, detector.report)
        case "criterion":
            training.criterion(axes, detector.report)
        case "feature":
            features.draw(axes, model.feature(x))
        case "boundary":
            boundary.draw(axes, model.pair(x, y))
        case "cycle":
            cycle.draw(axes, model.cycle(x), detector.options.timezone)
        case "density":
            density.draw(axes, detector)
    return axes


def of_evaluation(report: EvaluationReport, kind: curves.Kind, own_rate: float) -> Axes:
    curves.draw(axes := _new_axes(), report, kind, own_rate)
    return axes


def to_svg(axes: Axes) -> bytes:
    figure = cast(Figure, axes.figure)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper right", ncols=5)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def _new_axes() -> Axes:
    return Figure(figsize=(5.4, 3.0), layout="constrained").add_subplot()
