"""What callers are told about a detector."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from gmm.detection.baseline.transforms import Transform
from gmm.fitting.result import Fit
from gmm.fitting.selection.sizes import Candidate
from gmm.options import CovarianceType, Criterion

LISTED_ROWS = 1000

Finite = Annotated[float, Field(ge=-1e305, le=1e305)]
Count = Annotated[int, Field(ge=0, le=10**18)]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class SetAside(Value):
    """Training rows that were neither fitted nor calibrated on."""

    n_rows: Count = Field(default=0, description="Known anomalies included.")
    n_rejected: Count = Field(default=0, description="Those that the screen found.")
    rows: list[int] = Field(default=[], description="The first 1,000 of these, counted from 0.")


class Report(Value):
    """How training went. Likelihoods are in the data's own units."""

    log_likelihood: Finite
    trace: list[Finite] = Field(min_length=1)
    n_iter: Count
    converged: bool
    bic: Finite
    aic: Finite
    n_rows: float = Field(ge=1e-300, le=1e50, description="The total weight of the rows fitted.")
    regularization: float = Field(ge=0, le=1e50)
    floor: list[Annotated[float, Field(ge=0, le=1e200)]] = Field(
        description="The least variance of each numeric feature."
    )
    criterion: Criterion
    candidates: list[Candidate] = Field(description="Rated on a sample, after any transform.")
    set_aside: SetAside
    contamination: float = Field(
        ge=0, le=1, description="The share of the training rows that the screen set aside."
    )
    empty_share: float = Field(ge=0, le=1, description="Of training rows, with nothing observed.")
    warnings: list[str]


def fit_fields(fit: Fit, log_jacobian: float) -> dict[str, Any]:
    """The fields of a `Report` that a fit tells, with its likelihoods in the data's units."""
    fit = replace(fit, trace=[value + log_jacobian for value in fit.trace])
    return {name: getattr(fit, name) for name in Report.model_fields if hasattr(fit, name)}


class Effect(Value):
    """What one kind of context explains of one feature."""

    feature: str
    context: str = Field(description="day, workweek, week, or the column of entities or levels.")
    share: float = Field(description="Of the feature's variance, in held-out rows.")


class Description(Report):
    """Means and covariances cover the numeric features, in order, after the baseline."""

    features: list[str]
    levels: dict[str, list[str]]
    time_column: str | None
    entity_column: str | None
    n_entities: int = Field(description="Those with a baseline of their own.")
    transforms: dict[str, Transform]
    baseline: list[Effect]
    n_components: int
    covariance_type: CovarianceType
    weights: list[float]
    means: list[list[float]]
    covariances: list[list[list[float]]] | list[list[float]] | list[float]
    categories: dict[str, list[list[float]]] = Field(
        description="By feature, each component's level probabilities, then an unseen level's."
    )
    n_units: float = Field(description="The effective sample size of the training rows.")
    false_alarm_rate: float
    false_alarm_interval: list[float] = Field(description="The true rate's 95% interval.")
    threshold: float | None = Field(description="Null unless flags go by the density alone.")
