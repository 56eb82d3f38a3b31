"""How a broken export shows in a new version, set beside the live one. Each check says why."""

import numpy as np

import gmm
from gmm.detection.summaries import Summary

MOST = 0.5
MUCH = 0.4  # under a half, so that the loss of one of two equal clusters is no close call
NOTICEABLE = 0.1
FEWEST_ALARMS = 3  # rows among which fewer false alarms are due cannot confirm the rate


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
    before, now = _size(live), _size(new)
    if now <= NOTICEABLE * before and now * new.false_alarm_rate < FEWEST_ALARMS:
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
    if len(lost) > MOST * len(known):
        return (
            f"it lacks {len(lost):,} of the live version's {len(known):,} values of {name}, such "
            f"as {lost[0]!r}: the pool stands in for those"
        )
    return None


def lost_values(live: gmm.Detector, new: gmm.Detector) -> str | None:
    """Whether the new version would flag what was normal so far. The features must be the same.

    This goes by the summaries of real rows. Draws from a coarse live mixture would fall between
    the clusters, and speak against an honest refinement.
    """
    for name, before, now in zip(new.features, live.summaries, new.summaries, strict=True):
        if now.missing - before.missing > MOST:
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
        if _may_be_chance(lost, _size(live), _size(new), len(new.features)):
            continue
        if now.constant and lost > NOTICEABLE:
            return f"{name} has become constant, unlike in the live version's rows"
        if lost > MUCH:
            return f"{lost:.0%} of the live version's rows have a value of {name} that it never saw"
    return None


def _size(detector: gmm.Detector) -> float:
    """Unlike the total weight, this does not depend on the weights' scale."""
    return detector.n_units


def _may_be_chance(lost: float, before: float, now: float, n_features: int) -> bool:
    """Two small samples of one source can differ so much, unless the second is cut short."""
    return now >= before / 2 and n_features * max(1 - lost, 0) ** (now / 2) > 0.01


def _levels(detector: gmm.Detector, feature: str, summary: Summary) -> list[str]:
    names = dict(enumerate(detector.schema.levels[feature]))
    return [names.get(int(code), "") for code in summary.values]
