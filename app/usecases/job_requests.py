"""A request to train or update, its options, and the limits on the work that it may ask for."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

import gmm
from app import tables
from app.errors import InvalidError, TooLargeError
from app.settings import Settings
from app.sources import files
from app.store.names import Ref, check_name
from gmm.detection.options import DetectorOptions
from gmm.options import Start, StrictModel

_CHECKED_BYTES = 2**18  # a larger body is parsed by the trainer alone, and holds up no scoring

JobKind = Literal["train", "update"]
Promote = Annotated[
    Literal["auto"] | bool,
    Field(description="Make the version live; auto does if it passes the promotion checks."),
]

Tags = Annotated[
    dict[
        Annotated[str, Field(min_length=1, max_length=128)], Annotated[str, Field(max_length=1024)]
    ],
    Field(max_length=64, description="Text by key, stored with the version."),
]


class TrainOptions(DetectorOptions):
    tags: Tags = Field(default={})
    promote: Promote = "auto"
    dry_run: bool = Field(default=False, description="Only report how the columns would be read.")
    source: str | list[str] = Field(
        default=[],
        description="Parquet or CSV files, folders or globs to read, under GMM_DATA_ROOTS.",
    )

    @property
    def sources(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else self.source


class UpdateOptions(StrictModel):
    forgetting: float = Field(
        default=0.0, ge=0, lt=1, description="Share of the old rows' weight that is dropped."
    )
    tags: Tags = Field(default={})
    promote: Promote = "auto"


class JobRequest(BaseModel):
    """All of a request but its body."""

    kind: JobKind
    ref: str
    content_type: str = ""
    content_encoding: str = ""
    query: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return check_name(self.ref) if self.kind == "train" else Ref.parse(self.ref).name

    def read(self, body: bytes, limits: tables.Limits) -> "tables.Upload":
        return tables.read(body, self.content_type, self.content_encoding, self.query, limits)

    def check(self, body: Path, settings: Settings) -> None:
        """Refuse bad options now, so that the caller does not wait in the queue to hear of them."""
        limits = replace(settings.limits, max_bytes=_CHECKED_BYTES)
        options = self.read(b"", limits).options
        if body.stat().st_size <= _CHECKED_BYTES:
            with suppress(TooLargeError):  # once decompressed
                options = self.read(body.read_bytes(), limits).options
        if self.kind == "train":
            check_work(training := TrainOptions.parse(options), settings)
            files.check(training.sources, settings.data_roots)
        else:
            UpdateOptions.parse(options)


class Task(BaseModel):
    """A job as the queue stores it."""

    request: JobRequest = Field(alias="order")  # its key in stored jobs
    size: int  # of the upload, in bytes
    interventions: int  # the model's count of them when the job was submitted


def check_work(options: DetectorOptions, settings: Settings, n_features: int = 1) -> None:
    """Refuse a fit that is past the limits on a model's size or on iterations."""
    candidates = _candidates(options)
    _check_size(max(candidates), n_features, options.covariance_type, settings)
    iterations = options.n_init * options.max_iter * len(candidates)
    if iterations > settings.max_iterations:
        raise InvalidError(
            "n_init × max_iter × the candidates for n_components is more than "
            f"{settings.max_iterations:,} iterations (GMM_MAX_ITERATIONS)"
        )


def check_detector(detector: "gmm.Detector", settings: Settings) -> None:
    mixture = detector.mixture
    _check_size(mixture.n_components, len(detector.features), mixture.covariance_type, settings)


def _check_size(
    n_components: int, n_features: int, structure: str | Sequence[str], settings: Settings
) -> None:
    from gmm.model import structures  # loads Numba, which the command line does without

    if n_components > settings.max_components:
        raise InvalidError(
            f"n_components is more than {settings.max_components} (GMM_MAX_COMPONENTS)"
        )
    if n_features > settings.max_columns:
        raise InvalidError(f"there are more than {settings.max_columns} features (GMM_MAX_COLUMNS)")
    shapes = (each.shape(n_components, n_features) for each in structures.candidates(structure))
    if max(map(math.prod, shapes)) + n_components * n_features > settings.max_parameters:
        raise InvalidError(
            f"{n_components} components of {n_features} features have more than "
            f"{settings.max_parameters:,} parameters (GMM_MAX_PARAMETERS): ask for fewer "
            'components, or for covariance_type "diag"'
        )


def _candidates(options: DetectorOptions) -> list[int]:
    """The numbers of components asked for. A search starts at 1, and bounds itself."""
    if isinstance(options.init, Start):
        return [len(options.init.weights)]
    if isinstance(options.n_components, list):
        return options.n_components
    return [1 if options.n_components == "auto" else options.n_components]
