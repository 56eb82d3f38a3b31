"""POST /v1/models/{ref}/score"""

from functools import partial

from fastapi import APIRouter
from starlette.requests import Request

from app import tables
from app.store.registry import LoadedModel
from app.usecases.options import DEFAULT_OPTIONS, ScoreOptions
from app.web import examples, openapi
from app.web.body import RequestBody
from app.web.context import Context
from app.web.parameters import Ref
from app.web.plane import ScoreCall
from app.web.replies import Reply, reply
from app.web.rest.schemas import Scored, ScoreRequest

router = APIRouter(tags=["Scoring"])


@router.post(
    "/v1/models/{ref}/score",
    response_model=Scored,
    responses=openapi.TABLE_REPLIES,
    openapi_extra=openapi.takes_rows(
        ScoreRequest, arrays=examples.ARRAYS, records=examples.RECORDS
    ),
)
async def score(request: Request, ref: Ref) -> Reply:
    """Each row's log-density, responsibilities, p-value and anomaly flag."""
    context: Context = request.scope["state"]["context"]
    return await context.plane.score(request, ref, _read)


def _read(model: LoadedModel, body: RequestBody) -> ScoreCall[Reply]:
    media_type, upload = body.result_type(), body.upload()
    options = ScoreOptions.parse(upload.options) if upload.options else DEFAULT_OPTIONS
    batch = upload.rows(model.detector.schema, options.on_error)
    return batch, options, partial(reply, media_type, model, batch.skipped, tables.write)
