"""Judging a new version against the live one, and publishing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

import gmm
from app.errors import DamagedModelError
from app.store.documents import Origin
from app.store.model import Cause, Model
from app.store.names import LIVE
from app.store.store import Store
from app.usecases.orders import Promote
from app.usecases.views import Outcome, Summary
from gmm.rows import as_partitioned

Points = NDArray[np.float64]

SAMPLE_ROWS = 20_000  # enough to tell "most rows", and to meet a component of 0.1%
SMALLEST_GROUP = 3  # rows; fewer say nothing about their component


@dataclass
class Candidate:
    """A detector on its way to becoming a version."""

    detector: gmm.Detector
    origin: Origin
    promote: Promote
    objection: str | None = None
    warnings: list[str] = field(default_factory=list)

    def review(
        self, live: gmm.Detector | None, rows: Points | gmm.Partitioned, weights: Points | None
    ) -> None:
        """Find what speaks against replacing `live`, given the rows behind the candidate."""
        if live is None:
            return
        self.objection = _changed_features(live.schema, self.detector.schema)
        if self.objection:
            return
        sample = as_partitioned(rows, self.detector.schema, weights).draw(SAMPLE_ROWS, seed=0)
        points, weights = sample.values, sample.frequencies
        # At a lax rate, the live version would flag most rows of any table.
        rate = min(live.false_alarm_rate, 0.05)
        flagged = live.score(live.schema.translate(points, self.detector.schema), rate).is_anomaly
        if (share := np.average(flagged, weights=weights)) > 0.5:
            self.objection = f"the live version flags {share:.0%} of its rows"
            return
        component = self.detector.score(points).component
        for k in np.flatnonzero(np.bincount(component) >= SMALLEST_GROUP):
            own = component == k
            if (share := np.average(flagged[own], weights=weights[own])) > 0.5:
                self.warnings.append(
                    f"component {k} ({self.detector.mixture.weights[k]:.1%} of the rows) is new: "
                    f"the live version flags {share:.0%} of its rows. If these are anomalies, "
                    "train without them or set contamination"
                )


def live_detector(store: Store, model: Model) -> gmm.Detector | None:
    """None if there is none to compare with. Training anew is a remedy for a damaged one."""
    try:
        return store.read(model, model.aliases[LIVE])[0] if LIVE in model.aliases else None
    except DamagedModelError:
        return None


@contextmanager
def publishing(
    store: Store,
    name: str,
    candidate: Candidate,
    cause: Cause,
    interventions: int,
    keep: int | None,
) -> Iterator[tuple[Connection, Outcome]]:
    """Publish, promote and prune in one transaction, which the caller may add to or abort.

    `interventions` is the model's count when the version was asked for.
    """
    origin = candidate.origin.model_copy(
        update={"warnings": candidate.origin.warnings + candidate.warnings}
    )
    summary = Summary.of(candidate.detector, origin)
    with store.publish(name, candidate.detector, origin, summary) as (edit, version):
        objection = candidate.objection if candidate.promote == "auto" else None
        if candidate.promote and edit.model.interventions != interventions:
            objection = "the live version was rolled back or set by hand after this one was ordered"
        promoted = bool(candidate.promote) and not objection
        if promoted:
            edit.model.point(LIVE, version, cause)
        if keep:
            edit.model.retain(keep)
        outcome = Outcome(
            version=version, promoted=promoted, held_back=objection, warnings=candidate.warnings
        )
        yield edit.connection, outcome


def _changed_features(live: gmm.Schema, new: gmm.Schema) -> str | None:
    shared = [feature for feature in new.features if feature in live.features]
    changes = {
        "lacks": [feature for feature in live.features if feature not in shared],
        "adds": [feature for feature in new.features if feature not in shared],
        "changes the type of": [f for f in shared if (f in live.levels) != (f in new.levels)],
    }
    if found := [f"{verb} {', '.join(names)}" for verb, names in changes.items() if names]:
        return f"its features differ from the live version's: it {'; it '.join(found)}"
    if new.features != live.features:  # callers that send bare arrays would get wrong scores
        return (
            "its features are in another order than the live version's: "
            f"set features to {', '.join(live.features)}"
        )
    return None
