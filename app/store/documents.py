"""What is stored of a version: a joblib file of plain values, and a summary in the catalogue."""

import io
import pickle
from datetime import UTC, datetime
from typing import Any, Literal, NoReturn, Self

import joblib
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

import gmm
from app.tables import Skipped
from gmm.options import CovarianceType


class Origin(BaseModel):
    """What the service knows of a version besides its statistics."""

    model_config = ConfigDict(extra="forbid")

    created_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    updated_from: int | None = Field(default=None, description="The version that was updated.")
    ignored_columns: dict[str, str] = Field(default={}, description="Each with its reason.")
    warnings: list[str] = []
    skipped: list[Skipped] = Field(default=[], description="Lines of the file that were no rows.")
    tags: dict[str, str] = {}
    table_options: dict[str, Any] = Field(default={}, description="How the table was to be read.")


class StoredSummary(BaseModel):
    """What the catalogue keeps of a version, so that lists read no files."""

    created_at: datetime
    features: list[str]
    n_components: int
    covariance_type: CovarianceType
    n_rows: float
    log_likelihood: float
    false_alarm_rate: float
    tags: dict[str, str] = {}

    @classmethod
    def of(cls, detector: gmm.Detector, origin: Origin) -> Self:
        return cls.model_validate(dict(detector.describe()) | dict(origin))


class ModelDocument(BaseModel):
    """A version's file. As JSON, it is the export and import format."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = Field(description="`gmm.Detector.from_dict` migrates format 1.")
    origin: Origin
    detector: dict[str, Any] = Field(description="As `gmm.Detector.to_dict` returns it.")

    @classmethod
    def of(cls, detector: gmm.Detector, origin: Origin) -> Self:
        return cls(format=2, origin=origin, detector=detector.to_dict())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        joblib.dump({**dict(self), "origin": self.origin.model_dump(mode="json")}, file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises `ValueError` for anything but a document, and runs no code."""
        try:
            return cls.model_validate(_PlainUnpickler(io.BytesIO(data)).load())
        except Exception as error:  # broken pickles raise errors of nearly any type
            raise ValueError("it is not a model document of plain values") from error


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can only run code that it looks up by name, so this looks up nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")
