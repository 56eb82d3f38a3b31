"""The protocol's health and metadata routes."""

from fastapi import APIRouter
from starlette.requests import Request

import gmm
from app.web.context import Current
from app.web.inference.schemas import (
    ModelConfig,
    ModelMetadata,
    ModelReadiness,
    ServerMetadata,
    TensorConfig,
    TensorMetadata,
)
from app.web.parameters import Name, Version
from app.web.rest.health import readiness

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

_PLATFORM = "gmm"


@router.get("")
@router.get("/", include_in_schema=False)
async def server_metadata(request: Request) -> ServerMetadata:
    api, extensions = request.app, ["binary_tensor_data", "model_configuration"]
    return ServerMetadata(name=api.title, version=api.version, extensions=extensions)


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True, "ready": True}  # clients disagree on which they read


@router.get("/health/ready")
async def server_ready(context: Current) -> dict[str, bool]:
    await readiness(context)
    return await server_live()


@router.get("/models/{name}")
def model_metadata(name: Name, context: Current) -> ModelMetadata:
    """A model with categories or times lists one input a column; others list one matrix."""
    model = context.service.registry.load(name)
    versions = context.service.registry.model(model.name).versions
    return ModelMetadata(
        name=model.name,
        versions=[str(number) for number in sorted({model.version, *versions})],
        platform=_PLATFORM,
        inputs=_inputs(model.detector),
        outputs=_outputs(model.detector),
        parameters={"features": model.detector.schema.features},
    )


@router.get("/models/{name}/versions/{version}")
def version_metadata(name: Name, version: Version, context: Current) -> ModelMetadata:
    return model_metadata(f"{name}@{version}", context)


@router.get("/models/{name}/config")
async def model_config(name: Name, context: Current) -> ModelConfig:
    """The metadata in the form of Triton's model configuration, which perf_analyzer reads."""
    model = await context.plane.model(name)
    return ModelConfig(
        name=model.name,
        platform=_PLATFORM,
        backend=_PLATFORM,
        input=list(map(TensorConfig.of, _inputs(model.detector))),
        output=list(map(TensorConfig.of, _outputs(model.detector))),
    )


@router.get("/models/{name}/versions/{version}/config")
async def version_config(name: Name, version: Version, context: Current) -> ModelConfig:
    return await model_config(f"{name}@{version}", context)


@router.get("/models/{name}/ready")
async def model_ready(name: Name, context: Current) -> ModelReadiness:
    return ModelReadiness(name=(await context.plane.model(name)).name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(name: Name, version: Version, context: Current) -> ModelReadiness:
    return await model_ready(f"{name}@{version}", context)


def _inputs(detector: gmm.Detector) -> list[TensorMetadata]:
    schema = detector.schema
    if not (texts := {*schema.levels, *schema.times}):
        return [_tensor("points", "FP64", len(schema.features))]
    return [_tensor(name, "BYTES" if name in texts else "FP64") for name in schema.features]


def _outputs(detector: gmm.Detector) -> list[TensorMetadata]:
    outputs = [
        _tensor("log_density", "FP64"),
        _tensor("responsibilities", "FP64", detector.mixture.n_components),
        _tensor("component", "INT64"),
        _tensor("p_value", "FP64"),
        _tensor("is_anomaly", "BOOL"),
    ]
    has_entities = detector.schema.levels.keys() - set(detector.features)
    return [*outputs, _tensor("pooled", "BOOL")] if has_entities else outputs


def _tensor(name: str, datatype: str, *width: int) -> TensorMetadata:
    return TensorMetadata(name=name, datatype=datatype, shape=[-1, *width])
