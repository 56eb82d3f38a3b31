"""Imputation, sampling, drift, comparison and evaluation."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.errors import InvalidError
from app.store.registry import LoadedModel
from app.usecases.analysis import CompareOptions, DriftOptions, SampleOptions
from app.usecases.evaluation import EvaluationReport, Evaluator
from app.usecases.scoring import Columns
from app.web import examples, openapi
from app.web.body import RequestBody, receive
from app.web.context import Current
from app.web.parameters import Ref
from app.web.replies import Reply, reply
from app.web.rest import schemas
from gmm.options import StrictModel

router = APIRouter(prefix="/v1/models/{ref}", tags=["Analysis"])


@router.post(
    "/impute",
    response_model=schemas.Imputed,
    responses=openapi.TABLE_REPLIES,
    openapi_extra=openapi.takes_rows(schemas.RowsRequest, incomplete=examples.INCOMPLETE),
)
async def impute(request: Request, ref: Ref, context: Current) -> Response:
    """Fill each missing cell with its mean given the rest of its row."""

    def answer(model: LoadedModel, body: RequestBody) -> Response:
        upload = body.upload()
        StrictModel.parse(upload.options)  # there are none, so any is a mistake
        batch = upload.rows(model.detector.schema)
        return _points(
            body, model, batch.annotate(context.analyzer.impute(model, batch.points)), batch
        )

    return await context.plane.answer(request, ref, answer)


@router.post(
    "/sample",
    response_model=schemas.Sampled,
    responses=openapi.TABLE_REPLIES,
    openapi_extra=openapi.takes_json(SampleOptions, five={"n": 5, "seed": 1}),
)
async def sample(request: Request, ref: Ref, context: Current) -> Response:
    """Draw new rows from the model."""
    body, model = await receive(request, context.document_limits), await context.plane.model(ref)
    options = SampleOptions.parse(body.options())
    return await context.plane.run(
        request, model.name, lambda: _points(body, model, context.analyzer.sample(model, options))
    )


@router.post(
    "/drift",
    response_model=schemas.DriftReport,
    openapi_extra=openapi.takes_rows(schemas.DriftRequest, batch=examples.ROWS),
)
async def drift(request: Request, ref: Ref, context: Current) -> Response:
    """Test whether a batch still looks like the training data, and say what moved."""

    def answer(model: LoadedModel, body: RequestBody) -> Response:
        upload = body.upload()
        options = DriftOptions.parse(upload.options)
        batch = upload.rows(model.detector.schema)
        if batch.sample_weight is not None:
            raise InvalidError("Drift counts each row once: leave out the weights.")
        return _report(model, context.analyzer.drift(model, batch.points, options), batch)

    return await context.plane.answer(request, ref, answer)


@router.post(
    "/compare",
    response_model=schemas.ComparisonReport,
    openapi_extra=openapi.takes_rows(
        schemas.CompareRequest, first={"other": "geyser@1", **examples.ARRAYS}
    ),
)
async def compare(request: Request, ref: Ref, context: Current) -> Response:
    """The distance between two versions and, given rows, those on which their flags differ."""

    def answer(model: LoadedModel, body: RequestBody) -> Response:
        upload = body.upload()
        other = context.service.registry.load(CompareOptions.parse(upload.options).other)
        return _report(model, *context.analyzer.compare(model, other, upload))

    return await context.plane.answer(request, ref, answer)


@router.post(
    "/evaluate",
    openapi_extra=openapi.takes_rows(schemas.EvaluateRequest, labelled=examples.LABELLED),
)
async def evaluate(request: Request, ref: Ref, context: Current) -> EvaluationReport:
    """What each false-alarm rate would catch among labelled rows, in one version or two."""
    evaluator = Evaluator(context.scoring, context.service.registry)
    return await context.plane.answer(
        request, ref, lambda model, body: evaluator.report(model, body.upload())
    )


def _points(
    body: RequestBody, model: LoadedModel, columns: Columns, batch: tables.Batch | None = None
) -> Reply:
    skipped, sent = (batch.skipped, batch.sent) if batch else ((), None)
    schema = model.detector.schema
    return reply(body.result_type(), model, skipped, tables.write_points, schema, columns, sent)


def _report(model: LoadedModel, report: dict[str, Any], batch: tables.Batch | None) -> Reply:
    return reply(tables.JSON, model, batch.skipped if batch else (), tables.write, report)
