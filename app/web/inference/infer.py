"""POST /v2/models/{name}/infer"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from numpy.typing import NDArray
from pydantic import ValidationError
from starlette.requests import Request

from app import tables
from app.costs import spend
from app.errors import InvalidError
from app.store.registry import LoadedModel
from app.tables.json_table import loads_with_arrays
from app.usecases.options import DEFAULT_OPTIONS, ScoreOptions
from app.usecases.scoring import Columns
from app.web import openapi
from app.web.body import RequestBody
from app.web.context import Context
from app.web.inference import tensors
from app.web.inference.schemas import InferRequest, InferResponse
from app.web.parameters import Name, Version
from app.web.plane import ScoreCall
from app.web.replies import Reply

router = APIRouter(prefix="/v2/models/{name}", tags=["Open Inference Protocol"])

_JSON_LENGTH = b"inference-header-content-length"
_TEXT_BYTES = 200  # of a reason
_OPTIONS = frozenset(ScoreOptions.model_fields)
_EXAMPLE = {"name": "points", "datatype": "FP64", "shape": [2, 2], "data": [3.6, 79, 1.8, 95]}
_DOCUMENTED: dict[str, Any] = {
    "response_model": InferResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": openapi.takes_json(InferRequest, matrix={"inputs": [_EXAMPLE]}),
}


@router.post("/infer", **_DOCUMENTED)
async def infer(request: Request, name: Name) -> Reply:
    """Score rows. Tensors come and go as JSON or in the binary tensor extension."""
    context: Context = request.scope["state"]["context"]
    return await context.plane.score(request, name, _read)


@router.post("/versions/{version}/infer", **_DOCUMENTED)
async def infer_with_version(request: Request, name: Name, version: Version) -> Reply:
    """Score rows with one version."""
    return await infer(request, f"{name}@{version}")


def _read(model: LoadedModel, body: RequestBody) -> ScoreCall[Reply]:
    message, arrays = _decode(body)
    options = _options(message, body.query)
    batch = tables.from_tensors(arrays, model.detector.schema, options.on_error)
    return batch, options, partial(_reply, message, model)


def _decode(body: RequestBody) -> tuple[InferRequest, dict[str, NDArray[Any]]]:
    """The body is a JSON message, then any binary data, whatever its Content-Type says."""
    data = body.decompressed()
    declared = body.headers.get(_JSON_LENGTH, b"0")
    if not (declared.isdigit() and len(declared) < 20):
        raise InvalidError("Inference-Header-Content-Length must be a number of bytes.")
    length = int(declared) or len(data)
    if length < len(data):
        spend(length)
    try:
        message = InferRequest.model_validate(loads_with_arrays(data[:length], "data"))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    return message, tensors.decode(message.inputs, memoryview(data)[length:])


def _options(message: InferRequest, query: dict[str, Any]) -> ScoreOptions:
    """As for a score, the body wins over the query. Clients and gateways add keys to both."""
    sent = query | (message.parameters.model_dump(exclude_unset=True) if message.parameters else {})
    given = {name: sent[name] for name in _OPTIONS.intersection(sent) if sent[name] is not None}
    if message.outputs:
        given["outputs"] = [output.name for output in message.outputs]
    return ScoreOptions.parse(given) if given else DEFAULT_OPTIONS


def _reply(message: InferRequest, model: LoadedModel, columns: Columns) -> Reply:
    if explanation := columns.get("explanation"):
        spend(_TEXT_BYTES * sum(map(len, explanation)) + 80 * len(explanation))
        columns["explanation"] = np.array([orjson.dumps(x).decode() for x in explanation], object)
    if "error" in columns:  # a tensor has no null
        columns["error"] = np.array([text or "" for text in columns["error"]], object)
    by_default = bool(message.parameters and message.parameters.binary_data_output)
    as_binary: dict[str, bool] = {}  # in the order in which the outputs were asked for
    for output in message.outputs or ():
        wish = output.parameters.binary_data if output.parameters else None
        as_binary[output.name] = by_default if wish is None else wish
    as_binary |= {name: by_default for name in columns if name not in as_binary}

    encoded = [tensors.encode(name, columns[name], binary) for name, binary in as_binary.items()]
    outputs, data = zip(*encoded, strict=True)
    answer: dict[str, Any] = {"model_name": model.name, "model_version": str(model.version)}
    if message.id is not None:
        answer["id"] = message.id
    answer["outputs"] = outputs
    head = tables.write_json(answer, [x["data"] for x in outputs if "data" in x])
    if not any(as_binary.values()):
        return Reply(head, tables.JSON)
    body = b"".join([head, *chain(*data)])
    return Reply(body, "application/octet-stream", (_JSON_LENGTH, b"%d" % len(head)))
