"""Publishing a new version, and making it live unless it fails the promotion checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

import gmm
from app.errors import DamagedModelError
from app.store.documents import Origin
from app.store.model import Cause, Model
from app.store.names import LIVE
from app.store.store import Store
from app.usecases.job_requests import Promote
from app.usecases.promotion_checks import check_promotion
from app.usecases.resources import Outcome
from gmm.arrays import Floats


class LiveVersion(NamedTuple):
    """The live version or, if its file is damaged, the last before it that can be read."""

    detector: gmm.Detector | None
    warnings: list[str]

    @classmethod
    def of(cls, store: Store, model: Model) -> "LiveVersion":
        warnings: list[str] = []
        served = [model.aliases[LIVE], *reversed(model.trail)] if LIVE in model.aliases else []
        for version in dict.fromkeys(served):
            try:
                return cls(store.model_files.load(model, version)[0], warnings)
            except DamagedModelError:  # training anew is a remedy for that, so it must go on
                warnings.append(f"not compared with {model.name}@{version}, whose file is damaged")
        return cls(None, warnings)


@dataclass
class Candidate:
    """A detector on its way to becoming a version."""

    detector: gmm.Detector
    origin: Origin
    promote: Promote
    held_back: str | None = None  # why it fails the promotion checks
    warnings: list[str] = field(default_factory=list)

    def review(self, live: LiveVersion, rows: Floats, weights: Floats | None) -> None:
        """Run the promotion checks, given a sample of the candidate's rows."""
        self.warnings += live.warnings
        if live.detector:
            self.held_back, warnings = check_promotion(live.detector, self.detector, rows, weights)
            self.warnings += warnings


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

    `interventions` is the model's count of them when the version was asked for. `keep` is the
    number of versions to retain, or None for all.
    """
    origin = candidate.origin.model_copy(
        update={"warnings": candidate.origin.warnings + candidate.warnings}
    )
    with store.publish(name, candidate.detector, origin) as (edit, version):
        reason = candidate.held_back if candidate.promote == "auto" else None
        if candidate.promote and edit.model.interventions != interventions:
            reason = "the live version was rolled back or set by hand while this one was made"
        promoted = bool(candidate.promote) and not reason
        if promoted:
            edit.model.set_alias(LIVE, version, cause)
        elif reason:
            edit.model.held_back[version] = reason
        if keep:
            edit.model.retain(keep)
        outcome = Outcome(
            version=version,
            promoted=promoted,
            held_back=reason,
            warnings=candidate.warnings,
            skipped=origin.skipped,
        )
        yield edit.connection, outcome
