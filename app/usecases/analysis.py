"""What a model can tell besides scores: imputation, samples, drift and comparison."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from app import tables
from app.costs import spend
from app.settings import Settings
from app.store.registry import LoadedModel
from app.usecases.scoring import Columns, check_batch
from gmm.arrays import Floats
from gmm.options import StrictModel

# A comparison draws rows from each version, and scores them with both: about so many in all.
_DRAWS, _SCORED_DRAWS = 4000, 20_000


class SampleOptions(StrictModel):
    n: int = Field(default=100, ge=1, description="Rows to draw.")
    seed: int | None = Field(
        default=None, ge=0, lt=2**63, description="The same seed draws the same rows."
    )


class DriftOptions(StrictModel):
    level: float = Field(
        default=0.01, gt=0, lt=1, description="Chance of an alarm on a batch without drift."
    )


class CompareOptions(StrictModel):
    other: str = Field(description="The version to compare with: name, name@3 or name@alias.")


@dataclass(frozen=True)
class Analyzer:
    settings: Settings

    def impute(self, model: LoadedModel, points: Floats) -> Columns:
        self._spend(model, points, scores=2)
        filled, std = model.detector.impute(points)
        return {"points": filled, "std": std}

    def sample(self, model: LoadedModel, options: SampleOptions) -> Columns:
        check_batch(model, options.n, self.settings)
        spend(options.n * model.cost.scratch_bytes, options.n * model.cost.complete_seconds)
        points, component = model.detector.sample(options.n, options.seed)
        return {"points": points, "component": component}

    def drift(self, model: LoadedModel, points: Floats, options: DriftOptions) -> dict[str, Any]:
        self._spend(model, points, scores=3)
        return asdict(model.detector.drift(points, options.level))

    def compare(
        self, model: LoadedModel, other: LoadedModel, upload: tables.Upload
    ) -> tuple[dict[str, Any], tables.Batch | None]:
        """The report, and the batch if there is one. Each version reads it as it does to score."""
        for cost in (model.cost, other.cost):
            spend(_DRAWS * cost.scratch_bytes, _SCORED_DRAWS * cost.complete_seconds)
        report = {"other": {"model": other.name, "version": other.version}}
        comparison = model.detector.compare(other.detector)
        if not upload.has_rows:
            return report | asdict(comparison), None
        # Rows without names have `model`'s columns, then any time and entity that `other` adds.
        context = other.detector.schema.features[len(other.detector.features) :]
        order, flags = tuple(dict.fromkeys(model.detector.schema.features + context)), []
        for version in (model, other):
            batch = upload.rows(version.detector.schema, order=order)
            self._spend(version, batch.points, scores=1)
            flags.append(version.detector.score(batch.points).is_anomaly)
        comparison = replace(
            comparison,
            n_rows=len(batch.points),
            n_flagged=int(flags[0].sum()),
            n_flagged_by_other=int(flags[1].sum()),
            differing_rows=np.flatnonzero(flags[0] != flags[1]).tolist(),
        )
        return report | asdict(comparison), batch

    def _spend(self, model: LoadedModel, points: Floats, scores: float) -> None:
        """Spend on work that takes all rows at once, and about as long as so many `scores`."""
        check_batch(model, len(points), self.settings)
        cost = model.cost
        for_missing, seconds = cost.of_scoring(points)
        spend(len(points) * (cost.score_bytes + cost.scratch_bytes) + for_missing, scores * seconds)
