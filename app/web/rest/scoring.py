"""POST /v1/models/{ref}/score"""

from fastapi import APIRouter
from starlette.requests import Request

from app import tables
from app.store.registry import Loaded
from app.usecases.scoring import DEFAULT_OPTIONS, ScoreOptions, is_light
from app.web import openapi
from app.web.context import Context
from app.web.parameters import Ref
from app.web.posted import Posted, receive
from app.web.rest import examples
from app.web.rest.schemas import ScoreRequest, Scores
from app.web.shortcut import Reply

router = APIRouter(tags=["Scoring"])

_QUICK_TO_WRITE = (tables.JSON, tables.NPZ)


@router.post(
    "/v1/models/{ref}/score",
    response_model=Scores,
    responses=openapi.TABLE_REPLIES,
    openapi_extra=openapi.takes_rows(
        ScoreRequest, arrays=examples.ARRAYS, records=examples.RECORDS
    ),
)
async def score(request: Request, ref: Ref) -> Reply:
    """Each row's log-density, responsibilities, p-value and anomaly flag."""
    context: Context = request.scope["state"]["context"]
    posted = await receive(request, context.batch_limits)
    model = await context.model(ref)
    media_type = tables.negotiate(posted.header(b"accept"))
    if posted.is_light:
        rows, options = _read(posted, model)
    else:
        rows, options = await context.compute(_read, posted, model)
    quick = media_type in _QUICK_TO_WRITE or (media_type == tables.CSV and len(rows.points) <= 32)
    if quick and is_light(model, rows.points, options):
        return _answer(context, model, rows, options, media_type)
    return await context.compute(_answer, context, model, rows, options, media_type)


def _read(posted: Posted, model: Loaded) -> tuple[tables.Rows, ScoreOptions]:
    upload = posted.upload()
    options = ScoreOptions.parse(upload.options) if upload.options else DEFAULT_OPTIONS
    return upload.rows(model.detector.schema), options


def _answer(
    context: Context, model: Loaded, rows: tables.Rows, options: ScoreOptions, media_type: str
) -> Reply:
    columns = context.scorer.score(model, rows.points, options)
    if rows.ids is not None:
        columns = {"id": rows.ids, **columns}
    about = {"model": model.name, "version": model.version}
    return Reply(tables.write(media_type, about, columns), media_type)
