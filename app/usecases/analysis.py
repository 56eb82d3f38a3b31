"""What a model can tell besides scores: imputation, samples, drift and comparison."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from app.settings import Settings
from app.store.registry import Loaded
from app.usecases.scoring import Columns, check_batch
from gmm.options import StrictModel

Points = NDArray[np.float64]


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
class Analyst:
    settings: Settings

    def impute(self, model: Loaded, points: Points) -> Columns:
        check_batch(model, len(points), self.settings)
        filled, std = model.detector.impute(points)
        return {"points": filled, "std": std}

    def sample(self, model: Loaded, options: SampleOptions) -> Columns:
        check_batch(model, options.n, self.settings)
        points, component = model.detector.sample(options.n, options.seed)
        return {"points": points, "component": component}

    def drift(self, model: Loaded, points: Points, options: DriftOptions) -> dict[str, Any]:
        check_batch(model, len(points), self.settings)
        return asdict(model.detector.drift(points, options.level))

    def compare(self, model: Loaded, other: Loaded, points: Points | None) -> dict[str, Any]:
        if points is not None:
            check_batch(model, len(points), self.settings)
            check_batch(other, len(points), self.settings)
        comparison = model.detector.compare(other.detector, points)
        return {"other": {"model": other.name, "version": other.version}, **asdict(comparison)}
