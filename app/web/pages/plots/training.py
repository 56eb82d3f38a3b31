"""How training went: the likelihood by iteration, and the criterion by K."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from app.web.pages.plots.style import COLOURS, INK, colour
from gmm.detection.report import Report

_CRITERIA = {
    "heldout": "Held-out log-likelihood (higher is better)",
    "bic": "BIC (lower is better)",
    "aic": "AIC (lower is better)",
    "icl": "ICL (lower is better)",
    "silhouette": "Silhouette (higher is better)",
    "js": "Jensen-Shannon distance (lower is better)",
}


def trace(axes: Axes, report: Report) -> None:
    axes.plot(report.trace, color=colour(0), marker="o" if len(report.trace) <= 50 else "", ms=4)
    axes.set(xlabel="Iteration of the final run", ylabel="Log-likelihood")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    # A run that starts at its optimum is a flat line, not a magnified rounding error.
    low, high = axes.get_ylim()
    margin = max(0, max(0.01, 1e-6 * abs(high)) - (high - low)) / 2
    axes.set_ylim(low - margin, high + margin)
    axes.ticklabel_format(axis="y", useOffset=False)


def criterion(axes: Axes, report: Report) -> None:
    candidates = sorted(report.candidates, key=lambda candidate: candidate.n_components)
    for i, structure in enumerate(sorted({c.covariance_type for c in candidates})):
        own = [c for c in candidates if c.covariance_type == structure]
        sizes, values = [c.n_components for c in own], [c.value for c in own]
        style = "o-" if i < len(COLOURS) else "s--"
        axes.plot(sizes, values, style, color=colour(i), ms=4, label=structure)
    for best in filter(lambda candidate: candidate.chosen, candidates):
        axes.plot(best.n_components, best.value, "o", ms=11, mfc="none", mec=INK, label="chosen")
    axes.set(xlabel="Components", ylabel=_CRITERIA[report.criterion])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
