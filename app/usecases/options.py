"""Options from which the command line makes its flags, so imports here stay light."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from app.tables import OnError
from gmm.detection.options import FalseAlarmRate
from gmm.options import StrictModel

Output = Literal[
    "log_density",
    "responsibilities",
    "component",
    "p_value",
    "is_anomaly",
    "pooled",
    "explanation",
    "error",
]


def _listed(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class ScoreOptions(StrictModel):
    false_alarm_rate: FalseAlarmRate | None = Field(
        default=None, description="Share of normal rows to flag. Default: the model's."
    )
    explain: bool | Literal["flagged"] = Field(
        default=False,
        description='Rank each row\'s features by surprise. "flagged": only those of flagged rows.',
    )
    top: PositiveInt | None = Field(default=None, description="Most reasons a row. Default: all.")
    on_error: OnError = Field(
        default="refuse",
        description='"flag": a bad cell flags its row, and the output `error` says why.',
    )
    outputs: Annotated[list[Output] | None, BeforeValidator(_listed)] = Field(
        default=None, min_length=1, description="The fields to return. Default: all."
    )

    @cached_property
    def explains(self) -> bool:
        return bool(self.explain) or "explanation" in (self.outputs or ())


DEFAULT_OPTIONS = ScoreOptions()


class EvaluateOptions(StrictModel):
    label_column: str | None = Field(
        default=None, description="The column in which true or 1 marks an anomaly."
    )
    labels: list[bool] | None = Field(
        default=None, description="In place of label_column: one label a row."
    )
    other: str | None = Field(
        default=None, description="A second version to evaluate on the same rows, such as name@3."
    )
    false_alarm_rates: list[FalseAlarmRate] | FalseAlarmRate = Field(
        default=[], description="The rates to report. Default: 0.1% to 10%, and the model's."
    )
