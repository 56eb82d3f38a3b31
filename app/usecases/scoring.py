"""Scoring: the one function behind every transport."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from app.errors import TooLargeError
from app.metrics import Metrics
from app.settings import Settings
from app.store.registry import Loaded
from gmm.detection.options import FalseAlarmRate
from gmm.options import StrictModel

Output = Literal[
    "log_density", "responsibilities", "component", "p_value", "is_anomaly", "explanation"
]
Columns = dict[str, Any]  # by name, an array or a list with one entry a row


def _listed(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class ScoreOptions(StrictModel):
    false_alarm_rate: FalseAlarmRate | None = Field(
        default=None, description="Share of normal rows to flag. Default: the model's."
    )
    explain: bool = Field(default=False, description="Rank each row's features by surprise.")
    outputs: Annotated[list[Output] | None, BeforeValidator(_listed)] = Field(
        default=None, min_length=1, description="The fields to return. Default: all."
    )

    @cached_property
    def explains(self) -> bool:
        return self.explain or "explanation" in (self.outputs or ())


DEFAULT_OPTIONS = ScoreOptions()


@dataclass(frozen=True)
class Scorer:
    settings: Settings
    metrics: Metrics

    def score(
        self, model: Loaded, points: NDArray[np.float64], options: ScoreOptions = DEFAULT_OPTIONS
    ) -> Columns:
        """Score `points`, shaped (n, d) in the model's feature order, and count the result."""
        detector, explains = model.detector, options.explains
        check_batch(model, len(points), self.settings)
        if explains and points.size > self.settings.max_explained_cells:
            most = self.settings.max_explained_cells // points.shape[1]
            raise TooLargeError(
                f"At most {most:,} rows of this model are explained at once "
                "(GMM_MAX_EXPLAINED_CELLS). Score first, then explain the flagged rows."
            )
        rate = options.false_alarm_rate
        scores = detector.score(points, rate)
        self.metrics.count_scores(
            model.name, points, scores.p_value, rate or detector.false_alarm_rate
        )
        columns: Columns = scores._asdict()
        if options.outputs:
            columns = {name: columns[name] for name in columns if name in options.outputs}
        if explains:
            columns["explanation"] = detector.explain(points)
        return columns


def check_batch(model: Loaded, n_rows: int, settings: Settings) -> None:
    """Refuse a batch whose rows and results would take too much memory."""
    mixture = model.detector.mixture
    most = settings.max_batch_cells // (mixture.n_columns + mixture.n_components)
    if n_rows > most:
        raise TooLargeError(
            f"{n_rows:,} rows are too many for one request: this model takes {most:,} "
            "(GMM_MAX_BATCH_CELLS). Split the batch."
        )


def is_light(model: Loaded, points: NDArray[np.float64], options: ScoreOptions) -> bool:
    """Whether scoring `points` and writing the result takes no more than a few milliseconds."""
    n_rows, n_features = points.shape
    # In multiplications. Writing one number costs about as much as 500 of them.
    per_row = (model.detector.mixture.n_components + 4) * (n_features**2 + 500)
    return n_rows * per_row <= 20_000_000 and not options.explains
