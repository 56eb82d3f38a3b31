"""The protocol's messages. Unknown fields are ignored, since clients add their own."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, SkipValidation

from app.tables import OnError
from app.usecases.options import Output
from gmm.detection.options import FalseAlarmRate


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Input(BaseModel):
    name: str
    datatype: str
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2)
    parameters: InputParameters | None = None
    # `loads_with_arrays` gives long lists of numbers as arrays.
    data: SkipValidation[list[Any] | None] = Field(
        default=None, description="Flat or nested, row by row."
    )


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class RequestedOutput(BaseModel):
    name: Output
    parameters: OutputParameters | None = None


class InferParameters(BaseModel):
    """`binary_data_output`, and the options of a score."""

    binary_data_output: bool = False
    false_alarm_rate: FalseAlarmRate | None = None
    explain: bool | Literal["flagged"] | None = None
    top: PositiveInt | None = None
    on_error: OnError | None = None


class InferRequest(BaseModel):
    id: str | None = None
    parameters: InferParameters | None = None
    inputs: list[Input] = Field(
        min_length=1, description="One [n, d] tensor of any name, or one a feature, named after it."
    )
    outputs: list[RequestedOutput] | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[float] | list[bool] | list[str]


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, Any]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]

    @classmethod
    def of(cls, tensor: TensorMetadata) -> Self:
        datatype = "STRING" if tensor.datatype == "BYTES" else tensor.datatype
        return cls(name=tensor.name, data_type=f"TYPE_{datatype}", dims=tensor.shape)


class ModelConfig(BaseModel):
    name: str
    platform: str
    backend: str
    max_batch_size: int = Field(default=0, description="0: `dims` include the rows' dimension.")
    input: list[TensorConfig]
    output: list[TensorConfig]


class ModelReadiness(BaseModel):
    name: str
    ready: bool
