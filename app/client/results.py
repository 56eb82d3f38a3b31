"""What the client returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, Literal, Self, TypedDict

import httpx
import numpy as np
import orjson
from numpy.typing import NDArray

from app.tables.arrays import read_npz


class Model(TypedDict):
    """The main keys of a model version. The service's /docs page lists them all."""

    name: str
    version: int
    aliases: list[str]
    features: list[str]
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
    threshold: float


class Job(TypedDict):
    id: str
    name: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: dict[str, Any]
    error: dict[str, Any] | None
    promoted: bool
    held_back: str | None
    warnings: list[str]
    model: Model
    preview: dict[str, Any] | None


@dataclass(frozen=True)
class Scores:
    """One entry a row, in order, all from one version."""

    model: str
    version: int
    log_density: NDArray[np.float64]
    responsibilities: NDArray[np.float64]
    component: NDArray[np.int64]
    p_value: NDArray[np.float64]
    is_anomaly: NDArray[np.bool_]
    id: list[Any] | None = None
    explanation: list[list[dict[str, Any]]] | None = None

    def __len__(self) -> int:
        return len(self.p_value)

    def columns(self) -> dict[str, Any]:
        """Every field that has an entry a row, the id first."""
        found = {"id": self.id} | {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: x for name, x in found.items() if isinstance(x, list | np.ndarray)}

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        if response.headers["content-type"] == "application/json":
            found = orjson.loads(response.content)
        else:
            found = read_npz(response.content)
        model, version = str(found.pop("model")), int(found.pop("version"))
        for name in found.keys() - {"id", "explanation"}:
            found[name] = np.asarray(found[name])
        return cls(model, version, **found)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        joined: dict[str, Any] = {}
        for name, first in parts[0].columns().items():
            pieces = [getattr(part, name) for part in parts]
            joined[name] = [*chain(*pieces)] if type(first) is list else np.concatenate(pieces)
        return cls(parts[0].model, parts[0].version, **joined)
