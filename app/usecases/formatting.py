"""Numbers and reasons in words, for the command line and the pages alike."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

_VIEWS = {"fine": "unlike any training row", "coarse": "like a rare group of training rows"}
_CYCLES = {"day": "the time of day", "workweek": "the working week", "week": "the time of week"}


def number(value: float, spread: float = 0.0) -> str:
    """Four significant digits, or as many as show a difference of the size of `spread`."""
    if not abs(value) > 1e-6 * spread:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = 3 - math.floor(math.log10(min(abs(value), 10 * spread or math.inf)))
    text = f"{value:,.{min(max(decimals, 0), 12)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def between(low: float, high: float) -> str:
    return f"{number(low, high - low)} to {number(high, high - low)}"


def reason(entry: Mapping[str, Any], unseen: Any = "a new level") -> str:
    """One entry of an explanation: "waiting is 120, expected 80.2 (68.9 to 91.5)".

    It has no name for a level that training did not see, so a caller may give that as `unseen`.
    """
    observed, expected, low, high = (entry[key] for key in ("observed", "expected", "low", "high"))
    if low is None:
        observed = f"{unseen} (never seen in training)" if observed is None else observed
    else:
        observed = f"{observed:,.12g}"
        expected = f"{number(expected, high - low)} ({between(low, high)})"
    return f"{entry['feature']} is {observed}, expected {expected}"


def view(entry: Mapping[str, Any]) -> str:
    """In what sense the row of this reason is unusual."""
    return _VIEWS[entry["view"]]


def effects(baseline: Iterable[Any]) -> dict[str, str]:
    """By feature, what its context explains: "host explains 60%, the time of day explains 25%"."""
    parts: dict[str, list[str]] = {}
    for effect in map(dict, baseline):
        context = _CYCLES.get(effect["context"], effect["context"])
        parts.setdefault(effect["feature"], []).append(f"{context} explains {effect['share']:.0%}")
    return {feature: ", ".join(texts) for feature, texts in parts.items()}
