"""The protocol's health and metadata routes."""

from fastapi import APIRouter
from starlette.requests import Request

from app.web.context import Current
from app.web.inference.schemas import ModelMetadata, ModelReadiness, ServerMetadata, TensorMetadata
from app.web.parameters import Name
from app.web.rest.health import readiness

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


@router.get("")
async def server_metadata(request: Request) -> ServerMetadata:
    api = request.app
    return ServerMetadata(name=api.title, version=api.version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True, "ready": True}  # clients disagree on which they read


@router.get("/health/ready")
async def server_ready(context: Current) -> dict[str, bool]:
    await readiness(context)
    return await server_live()


@router.get("/models/{name}")
def model_metadata(name: Name, context: Current) -> ModelMetadata:
    """A model with categorical features lists one input a feature; others list one matrix."""
    model = context.service.registry.load(name)
    schema, n_components = model.detector.schema, model.detector.mixture.n_components
    inputs = [_tensor("points", "FP64", len(schema.features))]
    if schema.levels:
        inputs = [_tensor(f, "BYTES" if f in schema.levels else "FP64") for f in schema.features]
    versions = context.service.versions.list_versions(model.name, None, 1000).items
    return ModelMetadata(
        name=model.name,
        versions=[
            str(number) for number in sorted({model.version, *(v.version for v in versions)})
        ],
        platform="gmm",
        inputs=inputs,
        outputs=[
            _tensor("log_density", "FP64"),
            _tensor("responsibilities", "FP64", n_components),
            _tensor("component", "INT64"),
            _tensor("p_value", "FP64"),
            _tensor("is_anomaly", "BOOL"),
        ],
        parameters={"features": schema.features},
    )


@router.get("/models/{name}/versions/{version}")
def version_metadata(name: Name, version: str, context: Current) -> ModelMetadata:
    return model_metadata(f"{name}@{version}", context)


@router.get("/models/{name}/ready")
async def model_ready(name: Name, context: Current) -> ModelReadiness:
    return ModelReadiness(name=(await context.model(name)).name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(name: Name, version: str, context: Current) -> ModelReadiness:
    return await model_ready(f"{name}@{version}", context)


def _tensor(name: str, datatype: str, *width: int) -> TensorMetadata:
    return TensorMetadata(name=name, datatype=datatype, shape=[-1, *width])
