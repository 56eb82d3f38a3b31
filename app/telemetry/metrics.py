"""What the service counts, and how Prometheus reads it."""

import functools
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from math import isnan
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from app.store.names import LIVE
from app.telemetry.counters import WIDTH, Counters, Key

Totals = dict[Key, NDArray[np.float64]]

# Prometheus pays for every series, so names and versions are bounded.
MAX_MODELS, MAX_VERSIONS = 200, 10
OTHER_MODELS = "(other)"

_SECONDS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)
_P_VALUES = (1e-6, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)

# A row of counters starts with a histogram's buckets and ends with these.
_SUM, _FLAGGED, _EXPECTED, _CELLS, _MISSING = range(-5, 0)


class RolloutState(NamedTuple):
    """What a scrape tells of one model."""

    model: str
    aliases: Mapping[str, int]
    live_trained_at: datetime | None
    n_held_back: int


class Metrics:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._request_row = functools.cache(functools.partial(counters.row, "request"))
        self._score_row = functools.cache(self._new_score_row)
        self._named: set[str] = set()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        row = self._request_row(method, route, status)
        row[bisect_left(_SECONDS, seconds)] += 1.0
        row[_SUM] += seconds

    def count_scores(
        self,
        model: str,
        points: NDArray[np.float64],
        p_values: NDArray[np.float64],
        rate: float,
        version: int,
    ) -> None:
        row = self._score_row(model, version)
        n_rows = len(p_values)
        if n_rows == 1:  # the commonest call, where NumPy's overhead would be the cost
            total, cells = p_values.item(), points.tolist()[0]
            flagged = 1 if total <= rate else 0
            missing = sum(map(isnan, cells)) if isnan(sum(cells)) else 0
            row[bisect_left(_P_VALUES, total)] += 1.0
        else:
            ordered = np.sort(p_values)  # which is quicker than a search for each
            *up_to, flagged = ordered.searchsorted((*_P_VALUES, 1, rate), "right").tolist()
            for bucket, (below, through) in enumerate(pairwise([0, *up_to])):
                row[bucket] += through - below
            total, missing = ordered.sum(), int(np.count_nonzero(np.isnan(points)))
        row[_SUM] += total
        row[_EXPECTED] += rate * n_rows
        row[_CELLS] += points.size
        if flagged or missing:
            row[_FLAGGED] += flagged
            row[_MISSING] += missing

    def _new_score_row(self, model: str, version: int) -> "memoryview[float]":
        if len(self._named) < MAX_MODELS:
            self._named.add(model)
        labels = (model, version) if model in self._named else (OTHER_MODELS, 0)
        return self._counters.row("score", *labels)

    def render(self, jobs: Mapping[str, int] | None, rollouts: Sequence[RolloutState]) -> bytes:
        """The text for a scrape. `jobs` counts them by status; None if the catalogue is down."""
        totals: dict[str, Totals] = {"request": {}, "score": {}}
        for (kind, *labels), row in sorted(self._counters.totals().items()):
            totals[kind][tuple(labels)] = row
        families = [
            *_request_families(totals["request"]),
            *_score_families(_shown(totals["score"], rollouts)),
            *_catalogue_families(jobs, rollouts),
        ]
        collector: Any = SimpleNamespace(collect=lambda: families)
        return generate_latest(collector)


def _request_families(totals: Totals) -> list[Metric]:
    labels = ["method", "route", "status"]
    requests = CounterMetricFamily("gmm_requests", "HTTP requests.", labels=labels)
    latency = HistogramMetricFamily("gmm_request_duration_seconds", "Latency.", labels=labels)
    for values, row in totals.items():
        requests.add_metric(values, _observe(latency, values, _SECONDS, row))
    return [requests, latency]


def _shown(totals: Totals, rollouts: Sequence[RolloutState]) -> Totals:
    """Each model's newest versions that have scored, and those with an alias.

    The latter exist at zero, since Prometheus sees no increase in a series' first sample.
    """
    shown, n_versions = {}, Counter[str]()
    for labels in sorted(totals, key=lambda labels: -int(labels[1])):
        n_versions[labels[0]] += 1
        if n_versions[labels[0]] <= MAX_VERSIONS:
            shown[labels] = totals[labels]
    for model, aliases, *_ in rollouts:
        if model in n_versions or len(n_versions) < MAX_MODELS:
            for version in map(str, aliases.values()):
                n_versions[model] += 1
                shown[model, version] = totals.get((model, version), np.zeros(WIDTH))
    return shown


def _score_families(totals: Totals) -> list[Metric]:
    labels = ["model", "version"]
    counter = functools.partial(CounterMetricFamily, labels=labels)
    rows = counter("gmm_scored_rows", "Rows scored.")
    tallies = {
        _FLAGGED: counter("gmm_flagged_rows", "Rows flagged."),
        _EXPECTED: counter("gmm_expected_flagged_rows", "Flags due if all rows were normal."),
        _CELLS: counter("gmm_scored_cells", "Cells of scored rows."),
        _MISSING: counter("gmm_missing_cells", "Missing cells of scored rows."),
    }
    p_values = HistogramMetricFamily(
        "gmm_p_value", "P-values of scored rows; uniform on normal data.", labels=labels
    )
    for values, row in totals.items():
        rows.add_metric(values, _observe(p_values, values, _P_VALUES, row))
        for place, family in tallies.items():
            family.add_metric(values, row[place])
    return [rows, *tallies.values(), p_values]


def _catalogue_families(
    jobs: Mapping[str, int] | None, rollouts: Sequence[RolloutState]
) -> list[Metric]:
    """Gauges of the shared catalogue, which read the same from every worker and replica."""
    up = GaugeMetricFamily("gmm_catalogue_up", "1 if it answers.", jobs is not None)
    by_status = GaugeMetricFamily("gmm_jobs", "Jobs in the catalogue.", labels=["status"])
    for status, count in (jobs or {}).items():
        by_status.add_metric([status], count)
    gauge = functools.partial(GaugeMetricFamily, labels=["model"])
    live = gauge("gmm_live_version", "The live version's number.")
    age = gauge("gmm_live_age_seconds", "Time since the live version was made.")
    held_back = gauge("gmm_held_back_versions", "Held-back versions newer than the live one.")
    for model, aliases, trained_at, n_held_back in rollouts:
        held_back.add_metric([model], n_held_back)
        if LIVE in aliases:
            live.add_metric([model], aliases[LIVE])
        if trained_at:
            age.add_metric([model], (datetime.now(UTC) - trained_at).total_seconds())
    return [up, by_status, live, age, held_back]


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
