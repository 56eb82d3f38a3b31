"""What the service counts, and how Prometheus reads it."""

import functools
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from math import isnan

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from app.counters import Counters

MAX_MODELS = 200
OTHER_MODELS = "(other)"

_SECONDS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)
_P_VALUES = (1e-6, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)

# A row of counters starts with a histogram's buckets and ends with these.
_SUM, _FLAGGED, _EXPECTED, _CELLS, _MISSING = range(-5, 0)


class Metrics:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._request_row = functools.cache(functools.partial(counters.row, "request"))
        self._model_rows: dict[str, memoryview[float]] = {}

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        row = self._request_row(method, route, status)
        row[bisect_left(_SECONDS, seconds)] += 1.0
        row[_SUM] += seconds

    def count_scores(
        self, model: str, points: NDArray[np.float64], p_values: NDArray[np.float64], rate: float
    ) -> None:
        row = self._model_rows.get(model) or self._new_model_row(model)
        n_rows = len(p_values)
        if n_rows == 1:  # the commonest call, where NumPy's overhead would be the cost
            total, cells = p_values.item(), points.tolist()[0]
            flagged = 1 if total <= rate else 0
            missing = sum(map(isnan, cells)) if isnan(sum(cells)) else 0
            row[bisect_left(_P_VALUES, total)] += 1.0
        else:
            total, flagged = p_values.sum(), int(np.count_nonzero(p_values <= rate))
            missing = int(np.count_nonzero(np.isnan(points)))
            counts = np.bincount(np.searchsorted(_P_VALUES, p_values))
            for bucket, count in enumerate(counts.tolist()):
                row[bucket] += count
        row[_SUM] += total
        row[_EXPECTED] += rate * n_rows
        row[_CELLS] += points.size
        if flagged or missing:
            row[_FLAGGED] += flagged
            row[_MISSING] += missing

    def _new_model_row(self, model: str) -> "memoryview[float]":
        if len(self._model_rows) >= MAX_MODELS:
            return self._counters.row("model", OTHER_MODELS)
        return self._model_rows.setdefault(model, self._counters.row("model", model))

    def render(self, jobs: Mapping[str, int] | None) -> bytes:
        """The text for a scrape. `jobs` counts them by status; None if the catalogue is down."""
        registry = CollectorRegistry()
        registry.register(self)
        registry.register(_Catalogue(jobs))
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        labels = ["method", "route", "status"]
        requests = CounterMetricFamily("gmm_requests", "HTTP requests.", labels=labels)
        latency = HistogramMetricFamily(
            "gmm_request_duration_seconds", "Time to answer.", labels=labels
        )
        p_values = HistogramMetricFamily(
            "gmm_p_value", "P-values of scored rows; uniform on normal data.", labels=["model"]
        )
        rows = _by_model("gmm_scored_rows", "Rows scored.")
        tallies = {
            _FLAGGED: _by_model("gmm_flagged_rows", "Rows flagged."),
            _EXPECTED: _by_model("gmm_expected_flagged_rows", "Flags due if all rows were normal."),
            _CELLS: _by_model("gmm_scored_cells", "Cells of scored rows."),
            _MISSING: _by_model("gmm_missing_cells", "Missing cells of scored rows."),
        }
        for (kind, *values), row in sorted(self._counters.totals().items()):
            if kind == "request":
                requests.add_metric(values, _observe(latency, values, _SECONDS, row))
            else:
                rows.add_metric(values, _observe(p_values, values, _P_VALUES, row))
                for place, family in tallies.items():
                    family.add_metric(values, row[place])
        yield from (requests, latency, rows, *tallies.values(), p_values)


class _Catalogue:
    """Gauges of the shared catalogue, which read the same from every worker and replica."""

    def __init__(self, jobs: Mapping[str, int] | None) -> None:
        self.jobs = jobs

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("gmm_catalogue_up", "1 if it answers.", self.jobs is not None)
        jobs = GaugeMetricFamily("gmm_jobs", "Jobs in the catalogue.", labels=["status"])
        for status, count in (self.jobs or {}).items():
            jobs.add_metric([status], count)
        yield jobs


def _by_model(name: str, description: str) -> CounterMetricFamily:
    return CounterMetricFamily(name, description, labels=["model"])


def _observe(
    family: HistogramMetricFamily,
    labels: Sequence[str],
    bounds: Sequence[float],
    row: NDArray[np.float64],
) -> float:
    """Add the histogram in `row` to `family`, and return its count."""
    names = [*map(str, bounds), "+Inf"]
    running = row[: len(names)].cumsum().tolist()
    family.add_metric(labels, list(zip(names, running, strict=True)), row[_SUM])
    return float(running[-1])
