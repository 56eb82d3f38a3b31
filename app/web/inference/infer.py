"""POST /v2/models/{name}/infer"""

from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from numpy.typing import NDArray
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

import gmm
from app import tables
from app.errors import InvalidError
from app.store.registry import Loaded
from app.usecases.scoring import DEFAULT_OPTIONS, Columns, ScoreOptions, is_light
from app.web import openapi
from app.web.context import context_of
from app.web.inference import tensors
from app.web.inference.schemas import InferParameters, InferRequest, InferResponse
from app.web.parameters import Name
from app.web.posted import Posted, receive

router = APIRouter(prefix="/v2/models/{name}", tags=["Open Inference Protocol"])

_JSON_LENGTH = "inference-header-content-length"
_NO_PARAMETERS = InferParameters()
_EXAMPLE = {"name": "points", "datatype": "FP64", "shape": [2, 2], "data": [3.6, 79, 1.8, 95]}
_DOCUMENTED: dict[str, Any] = {
    "response_model": InferResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": openapi.takes_json(InferRequest, matrix={"inputs": [_EXAMPLE]}),
}


@router.post("/infer", **_DOCUMENTED)
async def infer(request: Request, name: Name) -> Response:
    """Score rows. Tensors come and go as JSON or in the binary tensor extension."""
    context = await context_of(request)
    posted = await receive(request, context.batch_limits)
    model = await context.model(name)

    def read() -> tuple[InferRequest, NDArray[np.float64]]:
        message, binary = _split(posted)
        return message, _points(tensors.decode(message.inputs, binary), model.detector.schema)

    def answer() -> Response:
        return _response(message, model, context.scorer.score(model, points, options))

    message, points = await context.compute(read, posted.is_light)
    options = _options(message)
    return await context.compute(answer, is_light(model, points, options))


@router.post("/versions/{version}/infer", **_DOCUMENTED)
async def infer_with_version(request: Request, name: Name, version: str) -> Response:
    """`version` is a number or an alias."""
    return await infer(request, f"{name}@{version}")


def _split(posted: Posted) -> tuple[InferRequest, memoryview]:
    """The JSON message and the binary data after it. Clients' Content-Types are not reliable."""
    body = posted.decompressed()
    declared = posted.headers.get(_JSON_LENGTH.encode(), b"0")
    if not (declared.isdigit() and len(declared) < 20):
        raise InvalidError(f"The header {_JSON_LENGTH} must be a number of bytes.")
    length = int(declared) or len(body)
    try:
        message = InferRequest.model_validate(tables.loads(body[:length]))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    return message, memoryview(body)[length:]


def _points(arrays: dict[str, NDArray[Any]], schema: gmm.Schema) -> NDArray[np.float64]:
    if len(arrays) == 1:
        [(name, array)] = arrays.items()
        if name not in schema.features or array.shape[1:] not in ((), (1,)):
            return tables.from_matrix(array, schema)
    for name, array in arrays.items():
        if array.shape[1:] not in ((), (1,)):
            raise InvalidError(f"Input {name!r} is one of several, so it must be one column.")
    return tables.from_columns({name: array.ravel() for name, array in arrays.items()}, schema)


def _options(message: InferRequest) -> ScoreOptions:
    parameters = message.parameters or _NO_PARAMETERS
    if not (message.outputs or parameters.false_alarm_rate or parameters.explain):
        return DEFAULT_OPTIONS
    return ScoreOptions(
        false_alarm_rate=parameters.false_alarm_rate,
        explain=parameters.explain,
        outputs=[output.name for output in message.outputs or ()] or None,
    )


def _response(message: InferRequest, model: Loaded, columns: Columns) -> Response:
    if "explanation" in columns:
        texts = [orjson.dumps(reasons).decode() for reasons in columns["explanation"]]
        columns["explanation"] = np.array(texts, object)
    by_default = (message.parameters or _NO_PARAMETERS).binary_data_output
    as_binary: dict[str, bool] = {}  # in the order in which the outputs were asked for
    for output in message.outputs or ():
        wish = output.parameters.binary_data if output.parameters else None
        as_binary[output.name] = by_default if wish is None else wish
    as_binary |= {name: by_default for name in columns if name not in as_binary}

    encoded = [tensors.encode(name, columns[name], binary) for name, binary in as_binary.items()]
    outputs, data = zip(*encoded, strict=True)
    about = {"model_name": model.name, "model_version": str(model.version)}
    if message.id is not None:
        about["id"] = message.id
    head = orjson.dumps({**about, "outputs": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
    if not any(as_binary.values()):
        return Response(head, media_type=tables.JSON)
    headers = {_JSON_LENGTH: str(len(head))}
    return Response(b"".join([head, *data]), headers=headers, media_type="application/octet-stream")
