"""What one feature is expected to be through the day or the week, and the band around that."""

from matplotlib.axes import Axes

from app.web.pages.plots.style import colour, text
from gmm.detection.generation import Cycle

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def draw(axes: Axes, cycle: Cycle, timezone: str) -> None:
    band = (colour(0), 0.16)
    axes.fill_between(cycle.hours, cycle.low, cycle.high, facecolor=band, label="central 95%")
    axes.plot(cycle.hours, cycle.expected, color=colour(0), label="expected")
    if cycle.period == "day":
        axes.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    else:
        axes.set_xticks(range(0, 169, 24), [*_DAYS, ""], ha="left")
    axes.grid(axis="x", alpha=0.3)
    axes.margins(x=0)
    axes.set(xlabel=f"Time of {cycle.period} ({text(timezone)})", ylabel=text(cycle.feature, 30))
