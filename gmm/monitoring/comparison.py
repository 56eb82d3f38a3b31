"""Two versions of a model side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data import frames
from gmm.data.schema import Schema, known_codes
from gmm.detection.scorer import Scorer
from gmm.errors import DataError
from gmm.model.divergence import js_distance

_DRAWS = 8192  # from each version, for a standard error of about 0.003


@dataclass(frozen=True)
class Match:
    component: int
    weight: float
    counterpart: int  # the other version's component that takes most of this one's rows
    counterpart_weight: float
    overlap: float  # the share of them that it takes and does not flag


@dataclass(frozen=True)
class Comparison:
    js_distance: float  # from 0, the same distribution, to 1, nothing in common
    components: list[Match]
    # Only for a batch:
    n_rows: int | None = None
    n_flagged: int | None = None
    n_flagged_by_other: int | None = None
    differing_rows: list[int] | None = None


def compare(ours: Scorer, theirs: Scorer, X: Any) -> Comparison:
    _refuse_other_features(ours, theirs)
    rows, components = ours.sample(_DRAWS, 0)
    distance = js_distance(
        _log_ratios(ours, theirs, rows), _log_ratios(theirs, ours, theirs.sample(_DRAWS, 0)[0])
    )
    matches = _matches(ours, theirs, rows, components)
    if X is None:
        return Comparison(distance, matches)
    own = ours.score(X).is_anomaly
    if frames.by_name(X) is None:
        X = theirs.schema.translate(ours.matrix(X), ours.schema)
    other = theirs.score(X).is_anomaly
    differing = np.flatnonzero(own != other).tolist()
    return Comparison(distance, matches, len(own), int(own.sum()), int(other.sum()), differing)


def carried_over(rows: Floats, source: Schema, scorer: Scorer) -> Floats:
    """Rows encoded for `source`, for `scorer`. Context that they lack is missing."""
    target = scorer.schema
    shared = [x for x in target.features if x in scorer.features or x in source.features]
    result = np.full((len(rows), len(target.features)), np.nan)
    result[:, [*map(target.features.index, shared)]] = target.select(shared).translate(rows, source)
    return result


def _log_ratios(own: Scorer, other: Scorer, rows: Floats) -> Floats:
    """Densities are in the data's units, so they compare whatever each version's transforms."""
    theirs = _log_density(other, carried_over(rows, own.schema, other), own)
    return theirs - _log_density(own, rows, other)


def _log_density(scorer: Scorer, rows: Floats, rival: Scorer) -> Floats:
    """With the chance of each row's entity, if the `rival` models that column as a feature."""
    log_density, counts = scorer.score(rows).log_density, scorer.baseline.entity_rows
    if counts is None or scorer.schema.features[-1] not in rival.features:
        return log_density
    shares = np.append(counts, 0).clip(0.5) / counts.sum()
    return np.asarray(log_density + np.log(shares)[known_codes(rows[:, -1], len(counts))])


def _matches(ours: Scorer, theirs: Scorer, rows: Floats, components: Integers) -> list[Match]:
    scores = theirs.score(carried_over(rows, ours.schema, theirs))
    weights, matches = theirs.mixture.weights.tolist(), []
    for k in np.unique(components).tolist():
        own = components == k
        counterpart = int(scores.responsibilities[own].sum(axis=0).argmax())
        taken = scores.responsibilities[own, counterpart] * ~scores.is_anomaly[own]
        weight = float(ours.mixture.weights[k])
        matches.append(Match(k, weight, counterpart, weights[counterpart], float(taken.mean())))
    return matches


def _refuse_other_features(ours: Scorer, theirs: Scorer) -> None:
    try:
        for target, source in ((ours, theirs), (theirs, ours)):
            target.mixture.schema.translate(
                np.empty((0, len(source.schema.features))), source.schema
            )
    except DataError as error:
        raise DataError(
            f"models with different features cannot be compared: {error}", column=error.column
        ) from None
