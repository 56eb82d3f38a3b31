"""A detector's options, defined once for the library, HTTP and the command line."""

from typing import Annotated, Literal

from pydantic import Field

from gmm.data.options import ColumnOptions
from gmm.options import Criterion, FitOptions

TransformChoice = Literal["auto", "none", "log"]
Direction = Literal["both", "up", "down"]
FalseAlarmRate = Annotated[float, Field(gt=0, lt=1)]


class DetectorOptions(ColumnOptions, FitOptions):
    """Options of `Detector.fit`, and so of the service."""

    criterion: Criterion = Field(default="aic", description="How candidates are compared.")
    false_alarm_rate: FalseAlarmRate = Field(
        default=0.01, description="Share of new normal rows that gets flagged."
    )
    flag_by: Literal["auto", "density"] = Field(
        default="auto",
        description="auto joins a fine and a coarse view; density is a threshold on log_density.",
    )
    contamination: Literal["auto"] | Annotated[float, Field(ge=0, lt=0.5)] = Field(
        default=0.0,
        description="Upper bound on the anomalous share of training rows; auto estimates it.",
    )
    direction: Direction | dict[str, Direction] = Field(
        default="both",
        description="The side on which a cell can raise a flag: both, up, down, or by column.",
    )
    transform: TransformChoice | dict[str, TransformChoice] = Field(
        default="auto",
        description="Log-like transform of skewed columns: auto, none, log, or by column.",
    )
