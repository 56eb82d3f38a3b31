"""An evaluation as curves over the false-alarm rate, one for each version."""

from typing import Literal

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from app.usecases.evaluation import EvaluationReport
from app.usecases.formatting import percent
from app.web.pages.plots.style import colour, text

Kind = Literal["recall", "precision"]

_LABELS = {"recall": "Anomalies caught (recall)", "precision": "Flags that are right (precision)"}


def draw(axes: Axes, report: EvaluationReport, kind: Kind, own_rate: float) -> None:
    for i, version in enumerate(filter(None, (report, report.other))):
        # Without a flag there is no precision to speak of.
        points = [x for x in version.rates if kind == "recall" or x.recall or x.false_alarms]
        rates, values = [x.false_alarm_rate for x in points], [getattr(x, kind) for x in points]
        name = f"{text(version.model, 20)}@{version.version}"
        axes.plot(rates, values, color=colour(i), label=name, clip_on=False)
    axes.axvline(own_rate, color="grey", linestyle=":", label=f"rate in use ({percent(own_rate)})")
    axes.set(xscale="log", xlabel="False-alarm rate", ylabel=_LABELS[kind], ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
