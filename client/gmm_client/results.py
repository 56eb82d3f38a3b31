"""What the client returns."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, Self, TypedDict

import httpx
import numpy as np
from numpy.typing import NDArray

from gmm_client.bodies import NPZ
from gmm_client.codec import from_json

_ARRAYS = ("log_density", "responsibilities", "component", "p_value", "is_anomaly", "pooled")
_LISTS = ("id", "explanation", "error")  # these hold text or nulls, so they travel as JSON
_LEFT_OUT: Any = None  # spares callers that never pass `outputs` a check of each array


class Model(TypedDict):
    """The main keys of a model version. The service's /docs page lists them all."""

    name: str
    version: int
    aliases: list[str]
    held_back: str | None
    tags: dict[str, str]
    features: list[str]
    time_column: str | None
    entity_column: str | None
    baseline: list[dict[str, Any]]
    levels: dict[str, list[str]]
    ignored_columns: list[dict[str, str]]
    transforms: dict[str, Any]
    warnings: list[str]
    n_rows: float
    n_components: int
    covariance_type: str
    weights: list[float]
    means: list[list[float]]
    covariances: list[Any]
    log_likelihood: float
    bic: float
    converged: bool
    false_alarm_rate: float
    threshold: float | None


class Job(TypedDict):
    id: str
    name: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: dict[str, Any]
    error: dict[str, Any] | None
    promoted: bool
    held_back: str | None
    warnings: list[str]
    skipped: list[dict[str, Any]]
    model: Model
    preview: dict[str, Any] | None


@dataclass(frozen=True)
class Scores:
    """One entry a row, in order, all from one version. What was not asked for is None."""

    model: str
    version: int
    log_density: NDArray[np.float64] = _LEFT_OUT
    responsibilities: NDArray[np.float64] = _LEFT_OUT
    component: NDArray[np.int64] = _LEFT_OUT
    p_value: NDArray[np.float64] = _LEFT_OUT
    is_anomaly: NDArray[np.bool_] = _LEFT_OUT
    id: list[Any] | None = None
    explanation: list[list[dict[str, Any]]] | None = None
    pooled: NDArray[np.bool_] | None = None  # whether the pool stood in for the row's entity
    error: list[str | None] | None = None  # with on_error="flag"
    skipped: list[dict[str, Any]] = field(default_factory=list)  # lines of a file that are no row

    def __len__(self) -> int:
        return len(next(iter(self.columns().values()), ()))

    def columns(self) -> dict[str, Any]:
        """Every field that has an entry a row, the id first."""
        found = {name: getattr(self, name) for name in ("id", *_ARRAYS, *_LISTS)}
        return {name: values for name, values in found.items() if values is not None}

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        """Fields that a newer service adds are ignored."""
        if response.headers["content-type"] == NPZ:
            found = np.load(io.BytesIO(response.content))
            skipped = from_json(response.headers.get("gmm-skipped", "[]"))
        else:
            found = from_json(response.content)
            skipped = found.get("skipped", [])
        columns: dict[str, Any] = {
            name: np.asarray(found[name]) for name in _ARRAYS if name in found
        }
        columns |= {name: found[name] for name in _LISTS if name in found}
        return cls(str(found["model"]), int(found["version"]), **columns, skipped=skipped)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name in (*parts[0].columns(), "skipped"):
            pieces = [getattr(part, name) for part in parts]
            joined[name] = np.concatenate(pieces) if name in _ARRAYS else [*chain(*pieces)]
        return replace(parts[0], **joined)
