"""OpenAPI for routes that read their own bodies, and for what all routes share: keys and errors."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from app import errors, tables
from app.web import problems
from app.web.access import HEALTH_PATHS
from app.web.examples import export

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_ERRORS = [
    errors.UnauthorizedError,
    errors.ForbiddenError,
    errors.NotFoundError,
    errors.ConflictError,
    errors.TooLargeError,
    errors.InvalidError,
    errors.BusyError,
    errors.UnavailableError,
]
_INFERENCE_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "string"}},
    "required": ["error"],
}
_referenced: set[type[BaseModel]] = set()

TABLE_REPLIES: dict[int | str, Json] = {
    200: {"content": dict.fromkeys([tables.CSV, tables.PARQUET, tables.NPZ], _BINARY)}
}


def takes_json(body: type[BaseModel], **examples: Json) -> Json:
    """The `openapi_extra` of a route that reads a JSON body."""
    named = {name: {"value": value} for name, value in examples.items()}
    return {"requestBody": {"content": {tables.JSON: {"schema": _refer(body), "examples": named}}}}


def takes_rows(body: type[BaseModel], **examples: Json) -> Json:
    """Likewise for rows, which may also come as a file with the options in the query."""
    extra = takes_json(body, **examples)
    content = extra["requestBody"]["content"]
    content |= {kind: _BINARY for kind in tables.MEDIA_TYPES if kind not in content}
    fields = body.model_json_schema(ref_template=_REFERENCE)["properties"]
    extra["parameters"] = [
        _query_parameter(name, schema)
        for name, schema in fields.items()
        if name not in ("points", "sample_weight", "labels")
    ]
    return extra


def complete(api: FastAPI) -> None:
    """Have `api` add the shared parts on first use, and the example that takes a fit."""
    build = api.openapi

    def openapi() -> Json:
        document = build()
        if "security" not in document:
            _add_shared_parts(document)
            body = document["paths"]["/v1/models/{name}/import"]["post"]["requestBody"]
            body["content"][tables.JSON]["examples"] = {"export": {"value": export()}}
        return document

    api.openapi = openapi  # type: ignore[method-assign]


def _refer(model: type[BaseModel]) -> Json:
    _referenced.add(model)
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _query_parameter(name: str, schema: Mapping[str, Any]) -> Json:
    # The documentation page sends any default that it is shown, and makes up a value for an object.
    shown = {key: value for key, value in schema.items() if key not in ("default", "description")}
    if any("$ref" in kind or kind.get("type") == "object" for kind in shown.get("anyOf", [shown])):
        shown = {"type": "string", "description": "As in a JSON body."}
    return {"name": name, "in": "query", "description": schema.get("description"), "schema": shown}


def _add_shared_parts(document: Json) -> None:
    problem = {problems.MEDIA_TYPE: {"schema": _refer(problems.Problem)}}
    for path, operations in document["paths"].items():
        content = {tables.JSON: {"schema": _INFERENCE_ERROR}} if path[:3] == "/v2" else problem
        for operation in operations.values():
            responses = operation["responses"]
            responses["default"] = {"description": "Any other error.", "content": content}
            if path in HEALTH_PATHS:
                operation["security"] = []
                continue
            for error in _ERRORS:
                responses[str(error.status)] = {"description": error.__doc__, "content": content}

    models = sorted(_referenced, key=lambda model: model.__name__)
    _, added = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    components = document["components"]
    components["schemas"] = added["$defs"] | components["schemas"]
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}]
