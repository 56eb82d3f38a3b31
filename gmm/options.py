"""Training options, defined once for the library, HTTP and the command line."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gmm.errors import OptionError

CovarianceType = Literal[
    "full", "tied", "diag", "spherical",
    "EII", "VII", "EEI", "VEI", "EVI", "VVI",
    "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV",
]  # fmt: skip
Criterion = Literal["heldout", "bic", "aic", "icl", "silhouette", "js"]
StartMethod = Literal["kmeans", "k-means++", "random", "random_from_data", "agglomerative"]
Parameter = Literal["weights", "means", "covariances"]
Count = Annotated[int, Field(ge=1, strict=True)]
Amount = Annotated[float, Field(ge=0, le=1e12)]


def _plain(value: Any) -> Any:
    """NumPy values, ranges and mixtures as the lists and dicts that JSON would hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range | tuple | list | set | frozenset):
        return [_plain(item) for item in value]
    return value.to_dict() if hasattr(value, "covariances") and hasattr(value, "to_dict") else value


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _accept_arrays(cls, values: Any) -> Any:
        return {k: _plain(v) for k, v in values.items()} if isinstance(values, dict) else values

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising `OptionError` with every fault named."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            faults: dict[str, list[str]] = {}
            for fault in error.errors():
                name = str(fault["loc"][0]) if fault["loc"] else "options"
                unknown = fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1
                message = fault["msg"].removeprefix("Value error, ")
                faults.setdefault(name, []).append("unknown option" if unknown else message)
            lines = (f"{name}: {', or '.join(dict.fromkeys(why))}" for name, why in faults.items())
            raise OptionError("; ".join(lines)) from None


class Start(StrictModel):
    """A mixture at which EM starts, in scikit-learn's shapes."""

    weights: list[float]
    means: list[list[float]] | list[float]
    covariances: list[list[list[float]]] | list[list[float]] | list[float]
    covariance_type: CovarianceType | None = None
    categories: dict[int, list[list[float]]] = Field(
        default={}, description="By column number, each component's level probabilities."
    )


class Prior(StrictModel):
    """A Dirichlet prior on the weights and a normal-inverse-Wishart prior on each component."""

    weight_concentration: Annotated[float, Field(ge=1e-100, le=1e12)] | None = Field(
        default=None, description="Default: 1, which is flat; variational: 1 / K."
    )
    weight_prior: Literal["dirichlet_process", "dirichlet_distribution"] = Field(
        default="dirichlet_process", description="The kind of prior on a variational fit's weights."
    )
    mean: list[float] | None = Field(default=None, description="Default: the data's mean.")
    mean_precision: Amount = Field(default=0.01, description="Rows that the mean counts as.")
    degrees_of_freedom: Amount | None = Field(default=None, description="Default: columns + 2.")
    scale: list[list[float]] | list[float] | None = Field(
        default=None,
        description="The scale matrix or its diagonal. Default: column variances / K^(2/d).",
    )


class FitOptions(StrictModel):
    """Options of `gmm.fit`."""

    n_components: Literal["auto"] | Count | Annotated[list[Count], Field(min_length=1)] = Field(
        default="auto", description="Number of components: auto, a number, or a list of candidates."
    )
    covariance_type: (
        CovarianceType | Literal["auto"] | Annotated[list[CovarianceType], Field(min_length=1)]
    ) = Field(
        default="full", description="Covariance structure, or a list of them; auto compares all 14."
    )
    method: Literal["em", "variational"] = Field(
        default="em", description="variational takes n_components as an upper bound."
    )
    criterion: Criterion = Field(default="bic", description="How candidates are compared.")
    init: Literal["auto"] | StartMethod | Start = Field(
        default="auto", description="auto searches; or a start method, or a mixture to start at."
    )
    fixed: list[Parameter] | Parameter = Field(
        default=[], description="Parameters of the mixture in init that EM must leave alone."
    )
    regularization: Literal["auto"] | Amount = Field(
        default="auto",
        description="Covariance penalty as a share of each column's variance; 0 is exact ML.",
    )
    prior: Prior | None = Field(default=None, description="A conjugate prior; with em, a MAP fit.")
    n_init: Count = Field(default=1, description="Independent starts; the best one is kept.")
    max_iter: Count = Field(default=1000, description="Most iterations of the final run.")
    tol: Literal["auto"] | Amount = Field(
        default="auto", description="Stop when less than this is left to gain, in nats a row."
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seed of every random choice.")
    accelerate: bool = Field(default=True, description="false takes textbook EM steps.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        variational, prior = self.method == "variational", self.prior or Prior()
        if self.fixed and (variational or not isinstance(self.init, Start)):
            raise ValueError('fixed needs method "em", and a mixture in init to take them from')
        if variational and not prior.mean_precision:
            raise ValueError("a variational fit needs a prior.mean_precision above 0")
        if not variational and (prior.weight_concentration or 1) < 1:
            raise ValueError('a prior.weight_concentration below 1 needs method "variational"')
        return self
