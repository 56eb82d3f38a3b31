"""Two versions of a model side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.schema import Schema
from gmm.errors import DataError
from gmm.model.divergence import js_distance

if TYPE_CHECKING:
    from gmm.detector import Detector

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


def compare(ours: "Detector", theirs: "Detector", X: Any) -> Comparison:
    _refuse_other_features(ours.schema, theirs.schema)
    rows, components = ours.sample(_DRAWS, 0)
    distance = js_distance(
        _log_ratios(ours, theirs, rows), _log_ratios(theirs, ours, theirs.sample(_DRAWS, 0)[0])
    )
    matches = _matches(ours, theirs, rows, components)
    if X is None:
        return Comparison(distance, matches)
    own = ours.score(X).is_anomaly
    if not hasattr(X, "columns"):  # in a DataFrame, levels that only they know keep their meaning
        X = theirs.schema.translate(ours.mixture.matrix(X).astype(np.float64), ours.schema)
    other = theirs.score(X).is_anomaly
    differing = np.flatnonzero(own != other).tolist()
    return Comparison(distance, matches, len(own), int(own.sum()), int(other.sum()), differing)


def _log_ratios(own: "Detector", other: "Detector", rows: Floats) -> Floats:
    """Densities are in the data's units, so they compare whatever each version's transforms."""
    theirs = other.score(other.schema.translate(rows, own.schema)).log_density
    return theirs - own.score(rows).log_density


def _matches(
    ours: "Detector", theirs: "Detector", rows: Floats, components: Integers
) -> list[Match]:
    scores = theirs.score(theirs.schema.translate(rows, ours.schema))
    weights, matches = theirs.mixture.weights.tolist(), []
    for k in np.unique(components).tolist():
        own = components == k
        counterpart = int(scores.responsibilities[own].sum(axis=0).argmax())
        taken = scores.responsibilities[own, counterpart] * ~scores.is_anomaly[own]
        weight = float(ours.mixture.weights[k])
        matches.append(Match(k, weight, counterpart, weights[counterpart], float(taken.mean())))
    return matches


def _refuse_other_features(ours: Schema, theirs: Schema) -> None:
    try:
        for target, source in ((ours, theirs), (theirs, ours)):
            target.translate(np.empty((0, len(source.features))), source)
    except DataError as error:
        raise DataError(
            f"models with different features cannot be compared: {error}", column=error.column
        ) from None
