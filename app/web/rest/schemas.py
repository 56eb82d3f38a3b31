"""The bodies of the REST API. Those with rows only describe: `tables` reads and writes rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import gmm
from app import tables
from app.usecases.analysis import CompareOptions, DriftOptions
from app.usecases.job_requests import TrainOptions, UpdateOptions
from app.usecases.options import EvaluateOptions, ScoreOptions
from gmm.options import StrictModel

Cell = float | str | bool | None
VersionNumber = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class RowsRequest(tables.TableOptions):
    points: list[list[Cell]] | list[dict[str, Cell]] | list[Cell] = Field(
        default=[], description="Arrays, records or a flat list. null is a missing value."
    )


class WeightedRowsRequest(RowsRequest):
    sample_weight: list[float] | None = Field(default=None, description="A frequency a row.")


class TrainRequest(TrainOptions, WeightedRowsRequest):
    pass


class UpdateRequest(UpdateOptions, WeightedRowsRequest):
    pass


class ScoreRequest(ScoreOptions, RowsRequest):
    pass


class DriftRequest(DriftOptions, RowsRequest):
    pass


class CompareRequest(CompareOptions, RowsRequest):
    pass


class EvaluateRequest(EvaluateOptions, RowsRequest):
    pass


class RollbackRequest(StrictModel):
    expected: VersionNumber | None = Field(
        default=None, description="Refuse unless the alias points to this version now; 0: to none."
    )


class AliasRequest(RollbackRequest):
    version: VersionNumber


class Features(BaseModel):
    """All that a key which only scores may see of a model."""

    name: str
    version: int
    features: list[str]


class Answer(BaseModel):
    model: str
    version: int = Field(description="The version that answered.")


class BatchAnswer(Answer):
    skipped: list[tables.Skipped] = Field(
        default=[], description="The file's lines that are no row. If not JSON: `GMM-Skipped`."
    )


class Reason(BaseModel):
    feature: str
    share: float = Field(description="The feature's share of the row's surprise.")
    observed: float | str | None
    expected: float | str = Field(description="Its expected value, given the other features.")
    low: float | None
    high: float | None
    view: Literal["fine", "coarse"] = Field(
        description="fine: unlike any training row. coarse: like a rare group of them."
    )


class Scored(BatchAnswer):
    """One entry a row, in order. `outputs` leaves fields out."""

    id: list[Cell] = Field(default=[], description="The `id_column`, if named.")
    log_density: list[float] = Field(default=[], description="In the data's own units.")
    responsibilities: list[list[float]] = Field(default=[], description="Each row sums to 1.")
    component: list[int] = Field(default=[], description="The most responsible component.")
    p_value: list[float] = Field(default=[], description="Share of normal rows as unlikely.")
    is_anomaly: list[bool] = Field(default=[], description="p_value <= false_alarm_rate.")
    pooled: list[bool] = Field(
        default=[], description="With an entity column: the pool stood in for the row's entity."
    )
    explanation: list[list[Reason]] = Field(default=[], description="With `explain`, ranked.")
    error: list[str | None] = Field(default=[], description='With `on_error="flag"`: the fault.')


class Points(Answer):
    features: list[str]
    points: list[list[Cell]]


class Imputed(Points, BatchAnswer):
    """The rows, with conditional means in their missing cells."""

    std: list[list[float | None]] = Field(description="0 where observed; null for a category.")


class Sampled(Points):
    component: list[int]


@dataclass(frozen=True, kw_only=True)
class DriftReport(gmm.Drift):
    model: str
    version: int
    skipped: Sequence[tables.Skipped] = ()


@dataclass(frozen=True, kw_only=True)
class ComparisonReport(gmm.Comparison):
    model: str
    version: int
    other: Answer
    skipped: Sequence[tables.Skipped] = ()
