"""A detector's options, defined once for the library, HTTP and the command line."""

from typing import Annotated, Literal

from pydantic import Field

from gmm.options import Criterion, FitOptions

TransformChoice = Literal["auto", "none", "log"]
FalseAlarmRate = Annotated[float, Field(gt=0, lt=1)]


class DetectorOptions(FitOptions):
    """Options of `Detector.fit`, and so of the service."""

    criterion: Criterion = Field(default="aic", description="How candidates are compared.")
    false_alarm_rate: FalseAlarmRate = Field(
        default=0.01, description="Share of new normal rows that gets flagged."
    )
    contamination: float = Field(
        default=0.0,
        ge=0,
        lt=0.5,
        description="Upper bound on the anomalous share of training rows.",
    )
    transform: TransformChoice | dict[str, TransformChoice] = Field(
        default="auto",
        description="Log-like transform of skewed columns: auto, none, log, or by column.",
    )
