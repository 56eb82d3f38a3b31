"""Checks of a new version against the live one, which keep a broken export from going live.

Each check returns the reason to hold the new version back, or None.
"""

import numpy as np

import gmm
from gmm.arrays import Floats
from gmm.data.inputs import as_partitioned
from gmm.detection.scorer import EntityDetections
from gmm.detection.summaries import Summary

SAMPLE_ROWS = 20_000  # enough to tell a majority, and to meet a component of 0.1%
_MAJORITY = 0.5
_MAX_LOST = 0.4  # under a half, so that the loss of one of two equal clusters is no close call
_SMALL_SHARE = 0.1  # less than this is no regular part of the data
_MIN_ALARMS = 3  # rows among which fewer false alarms are due cannot confirm the rate
_MIN_COMPONENT_ROWS = 3  # fewer say nothing about their component
_MAX_RATE = 0.05  # at a laxer one, the live version would flag most rows of any table
_SIGNIFICANCE = 0.01  # a loss that chance gives more often than this holds nothing back


def check_promotion(
    live: gmm.Detector, new: gmm.Detector, rows: Floats, weights: Floats | None
) -> tuple[str | None, list[str]]:
    """The first reason to hold `new` back, and any warnings. `rows` are a sample of its rows."""
    warnings = list(filter(None, [lost_entities(live, new)]))
    if reason := changed_features(live.schema, new.schema):
        return reason, warnings

    sample = as_partitioned(rows, new.schema, weights).draw(SAMPLE_ROWS, seed=0)
    rate = min(live.false_alarm_rate, _MAX_RATE)
    before = live.score(live.schema.translate(sample.values, new.schema), rate)
    now, flagged = new.score(sample.values), before.is_anomaly
    if isinstance(before, EntityDetections) and isinstance(now, EntityDetections):
        # An entity that has just got a baseline of its own may well differ from the pool.
        flagged = flagged & (now.pooled | ~before.pooled)
    if (share := np.average(flagged, weights=sample.frequencies)) > _MAJORITY:
        return f"the live version flags {share:.0%} of its rows", warnings

    for k in np.flatnonzero(np.bincount(now.component) >= _MIN_COMPONENT_ROWS):
        own = now.component == k
        if (share := np.average(flagged[own], weights=sample.frequencies[own])) > _MAJORITY:
            warnings.append(
                f"component {k} ({new.mixture.weights[k]:.1%} of the rows) is new: "
                f"the live version flags {share:.0%} of its rows. If these are anomalies, "
                "train without them or set contamination"
            )
    return lost_rows(live, new) or lost_values(live, new), warnings


def changed_features(live: gmm.Schema, new: gmm.Schema) -> str | None:
    shared = [feature for feature in new.features if feature in live.features]
    changes = {
        "lacks": [feature for feature in live.features if feature not in shared],
        "adds": [feature for feature in new.features if feature not in shared],
        "changes the type of": [f for f in shared if (f in live.levels) != (f in new.levels)],
    }
    if found := [f"{verb} {', '.join(names)}" for verb, names in changes.items() if names]:
        return f"its features differ from the live version's: it {'; it '.join(found)}"
    if new.features != live.features:
        return (
            "its features are in another order than the live version's, so callers that send "
            f"rows without names would get wrong scores: set features to {', '.join(live.features)}"
        )
    return None


def lost_rows(live: gmm.Detector, new: gmm.Detector) -> str | None:
    before, now = live.n_units, new.n_units  # unlike total weights, free of the weights' scale
    if now <= _SMALL_SHARE * before and now * new.false_alarm_rate < _MIN_ALARMS:
        return (
            f"it has {now:,.0f} independent rows where the live version has {before:,.0f}, "
            "too few to confirm its false-alarm rate"
        )
    return None


def lost_entities(live: gmm.Detector, new: gmm.Detector) -> str | None:
    """Only worth a warning, since a deployment may rightly replace every host of a fleet."""
    if new.baseline.entity is None:
        return None
    name = new.schema.features[new.baseline.entity]
    known, code = live.schema.levels.get(name, ()), new.schema.converters[name]
    lost = [entity for entity in known if code(entity) == len(new.schema.levels[name])]
    if len(lost) > _MAJORITY * len(known):
        return (
            f"it lacks {len(lost):,} of the live version's {len(known):,} values of {name}, such "
            f"as {lost[0]!r}: the pool stands in for those"
        )
    return None


def lost_values(live: gmm.Detector, new: gmm.Detector) -> str | None:
    """Whether the new version would flag what was normal so far. The features must be the same.

    This goes by the summaries of real rows. Draws from a coarse live mixture would fall between
    the clusters, and hold back a version that only fits them better.
    """
    for name, before, now in zip(new.features, live.summaries, new.summaries, strict=True):
        if now.missing - before.missing > _MAJORITY:
            return (
                f"{name} is missing in {now.missing:.0%} of its rows, "
                f"but in {before.missing:.0%} of the live version's"
            )
        if name in new.schema.levels:
            code = new.schema.converters[name]
            kept = np.isin([code(level) for level in _levels(live, name, before)], now.values)
        else:
            kept = np.clip(before.values, now.values[0], now.values[-1]) == before.values
        lost = np.diff(before.cumulative, prepend=0)[~kept].sum().item()
        if _may_be_chance(lost, live.n_units, new.n_units, len(new.features)):
            continue
        if now.constant and lost > _SMALL_SHARE:
            return f"{name} has become constant, unlike in the live version's rows"
        if lost > _MAX_LOST:
            return f"{lost:.0%} of the live version's rows have a value of {name} that it never saw"
    return None


def _may_be_chance(lost: float, before: float, now: float, n_features: int) -> bool:
    """Two small samples of one source can differ so much, unless the second is cut short."""
    return now >= before / 2 and n_features * max(1 - lost, 0) ** (now / 2) > _SIGNIFICANCE


def _levels(detector: gmm.Detector, feature: str, summary: Summary) -> list[str]:
    names = dict(enumerate(detector.schema.levels[feature]))
    return [names.get(int(code), "") for code in summary.values]
