"""Every setting of the service. Each is read from the environment as GMM_<NAME>."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app import memory, tables

MIB = 2**20
_PROGRAM_BYTES = 384 * MIB  # the interpreter, the libraries and the smallest requests
_LEAST_REQUEST_BYTES = 64 * MIB


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


Keys = Annotated[
    tuple[Annotated[SecretStr, Field(min_length=1)], ...], NoDecode, BeforeValidator(_split)
]
Roots = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...], NoDecode, BeforeValidator(_split)
]


class Settings(BaseSettings):
    """See docs/operations.md. Lists are separated by commas."""

    model_config = SettingsConfigDict(env_prefix="GMM_", frozen=True, hide_input_in_errors=True)

    # State
    models_dir: str = Field(default="models", min_length=1)  # a folder, or s3://bucket/prefix
    database_url: SecretStr | None = Field(default=None, validate_default=True)  # default: SQLite
    cache_bytes: PositiveInt = 128 * MIB
    memory_bytes: PositiveInt | None = None  # of one worker; default: its share of the container
    keep_versions: PositiveInt | None = None  # default: keep all

    # Access
    api_key: Keys = ()
    score_key: Keys = ()

    # Training
    trainers: NonNegativeInt = 1  # jobs that one process runs at a time; 0 only scores
    threads: PositiveInt | None = None  # default: the CPU quota
    job_timeout: PositiveFloat = 3600
    job_lease: PositiveFloat = 10  # seconds of silence after which another worker takes over
    dask_scheduler: str | None = None
    data_roots: Roots = ()

    # Limits
    max_body_bytes: PositiveInt = 1024 * MIB  # before and after decompression
    max_rows: PositiveInt = 50_000_000
    max_columns: PositiveInt = 2048
    max_components: PositiveInt = 1024
    max_parameters: PositiveInt = 10_000_000  # numbers in one model
    max_iterations: PositiveInt = 10_000_000  # n_init × max_iter × candidates
    max_queued_jobs: PositiveInt = 256

    # HTTP. A batch is the rows of any request that is answered at once, such as a score
    max_batch_bytes: PositiveInt = 256 * MIB
    max_batch_cells: PositiveInt = 50_000_000  # rows × (features + components)
    max_explained_cells: PositiveInt = 1_000_000  # rows × features
    max_batch_seconds: PositiveFloat = 60  # of CPU, as estimated beforehand
    max_requests: PositiveInt = 1024  # in progress in one worker
    max_buffered_bytes: PositiveInt = 512 * MIB  # of their bodies together
    body_timeout: PositiveFloat = 60  # seconds for which a caller may stall
    drain_timeout: PositiveInt = 20  # seconds that requests get to finish after SIGTERM
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def limits(self) -> tables.Limits:
        return tables.Limits(
            max_bytes=self.max_body_bytes, max_rows=self.max_rows, max_columns=self.max_columns
        )

    def worker_bytes(self, workers: int = 1) -> int:
        """The memory of each of so many workers. One that trains leaves half to its trainers."""
        return self.memory_bytes or memory.share(workers) // (2 if self.trainers else 1)

    @property
    def request_memory_bytes(self) -> int:
        """What a worker's requests may take together."""
        return max(self.worker_bytes() - self.cache_bytes - _PROGRAM_BYTES, _LEAST_REQUEST_BYTES)

    @field_validator("database_url")
    @classmethod
    def _check_database(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if url is None and info.data.get("models_dir", "").startswith("s3://"):
            raise ValueError("a store in S3 needs a database for its catalogue")
        if url is not None and not url.get_secret_value().startswith(("postgres", "sqlite:///")):
            raise ValueError("use postgresql://user:password@host/database or sqlite:///path")
        return url
