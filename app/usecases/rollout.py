"""Judging a new version against the live one, and publishing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

import gmm
from app.errors import DamagedModelError
from app.store.documents import Origin
from app.store.model import Cause, Model
from app.store.names import LIVE
from app.store.store import Store
from app.usecases.job_requests import Promote
from app.usecases.promotion_checks import (
    MOST,
    changed_features,
    lost_entities,
    lost_rows,
    lost_values,
)
from app.usecases.resources import Outcome, Summary
from gmm.arrays import Floats
from gmm.data.inputs import as_partitioned
from gmm.detection.scorer import EntityDetections

SAMPLE_ROWS = 20_000  # enough to tell "most rows", and to meet a component of 0.1%
SMALLEST_GROUP = 3  # rows; fewer say nothing about their component


class Incumbent(NamedTuple):
    """The live version or, if its file is damaged, the last before it that can be read."""

    detector: gmm.Detector | None
    warnings: list[str]

    @classmethod
    def of(cls, store: Store, model: Model) -> "Incumbent":
        warnings: list[str] = []
        served = [model.aliases[LIVE], *reversed(model.trail)] if LIVE in model.aliases else []
        for version in dict.fromkeys(served):
            try:
                return cls(store.read(model, version)[0], warnings)
            except DamagedModelError:  # training anew is a remedy for that, so it must go on
                warnings.append(f"not compared with {model.name}@{version}, whose file is damaged")
        return cls(None, warnings)


@dataclass
class Candidate:
    """A detector on its way to becoming a version."""

    detector: gmm.Detector
    origin: Origin
    promote: Promote
    objection: str | None = None
    warnings: list[str] = field(default_factory=list)

    def review(self, incumbent: Incumbent, rows: Floats, weights: Floats | None) -> None:
        """Find what speaks against going live, given a sample of the candidate's rows."""
        self.warnings += incumbent.warnings
        if live := incumbent.detector:
            self.warnings += filter(None, [lost_entities(live, self.detector)])
            self.objection = (
                changed_features(live.schema, self.detector.schema)
                or self._review_rows(live, rows, weights)
                or lost_rows(live, self.detector)
                or lost_values(live, self.detector)
            )

    def _review_rows(self, live: gmm.Detector, rows: Floats, weights: Floats | None) -> str | None:
        """Object if `live` flags most of the rows, and warn if it flags most of a component's."""
        sample = as_partitioned(rows, self.detector.schema, weights).draw(SAMPLE_ROWS, seed=0)
        points, weights = sample.values, sample.frequencies
        # At a lax rate, the live version would flag most rows of any table.
        rate = min(live.false_alarm_rate, 0.05)
        before = live.score(live.schema.translate(points, self.detector.schema), rate)
        now, flagged = self.detector.score(points), before.is_anomaly
        if isinstance(before, EntityDetections) and isinstance(now, EntityDetections):
            # An entity that has just got a baseline of its own may well differ from the pool.
            flagged = flagged & (now.pooled | ~before.pooled)
        if (share := np.average(flagged, weights=weights)) > MOST:
            return f"the live version flags {share:.0%} of its rows"
        for k in np.flatnonzero(np.bincount(now.component) >= SMALLEST_GROUP):
            own = now.component == k
            if (share := np.average(flagged[own], weights=weights[own])) > MOST:
                self.warnings.append(
                    f"component {k} ({self.detector.mixture.weights[k]:.1%} of the rows) is new: "
                    f"the live version flags {share:.0%} of its rows. If these are anomalies, "
                    "train without them or set contamination"
                )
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
            objection = "the live version was rolled back or set by hand while this one was made"
        promoted = bool(candidate.promote) and not objection
        if promoted:
            edit.model.point(LIVE, version, cause)
        elif objection:
            edit.model.held_back[version] = objection
        if keep:
            edit.model.retain(keep)
        outcome = Outcome(
            version=version,
            promoted=promoted,
            held_back=objection,
            warnings=candidate.warnings,
            skipped=origin.skipped,
        )
        yield edit.connection, outcome
