"""A detector as plain values: what callers are shown, and what is stored."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from gmm.detection.calibration import Calibration
from gmm.detection.options import DetectorOptions
from gmm.detection.summaries import Summary
from gmm.detection.transforms import Transform
from gmm.fitting.selection.ladder import Candidate
from gmm.options import CovarianceType, Criterion, Start


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class SetAside(_Value):
    """Training rows that the mixture was not fitted to."""

    n_rows: int = Field(default=0, ge=0)
    n_rejected: int = Field(default=0, ge=0, description="Those also kept out of calibration.")
    rows: list[int] = Field(
        default=[], description="The first 1,000 rejected rows, counted from 0."
    )


class Report(_Value):
    """How training went. Likelihoods are in the data's own units."""

    log_likelihood: float
    trace: list[float] = Field(min_length=1)
    n_iter: int = Field(ge=0)
    converged: bool
    bic: float
    aic: float
    n_rows: float = Field(gt=0, description="The total weight of the rows fitted.")
    regularization: float = Field(ge=0)
    floor: list[Annotated[float, Field(ge=0, le=1e200)]] = Field(
        description="The least variance of each numeric feature."
    )
    criterion: Criterion
    candidates: list[Candidate] = Field(description="Rated on a sample, after any transform.")
    set_aside: SetAside
    warnings: list[str]


class Description(Report):
    """Means and covariances cover the numeric features, in order, after any transform."""

    features: list[str]
    levels: dict[str, list[str]]
    transforms: dict[str, Transform]
    n_components: int
    covariance_type: CovarianceType
    weights: list[float]
    means: list[list[float]]
    covariances: list[list[list[float]]] | list[list[float]] | list[float]
    categories: dict[str, list[list[float]]] = Field(
        description="By feature, each component's level probabilities, then an unseen level's."
    )
    false_alarm_rate: float
    false_alarm_interval: list[float] = Field(description="The true rate's 95% interval.")
    threshold: float


class Document(_Value):
    """Everything that a detector is."""

    model_config = ConfigDict(extra="forbid")

    features: list[str]
    levels: dict[str, list[str]]
    mixture: Start
    transforms: dict[str, Transform]
    calibration: Calibration
    summaries: list[Summary]
    options: DetectorOptions
    report: Report
