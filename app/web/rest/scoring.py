"""POST /v1/models/{ref}/score"""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.usecases.scoring import DEFAULT_OPTIONS, ScoreOptions, is_light
from app.web import openapi
from app.web.context import context_of
from app.web.parameters import Ref
from app.web.posted import receive
from app.web.rest import examples
from app.web.rest.schemas import ScoreRequest, Scores

router = APIRouter(tags=["Scoring"])


@router.post(
    "/v1/models/{ref}/score",
    response_model=Scores,
    responses=openapi.TABLE_REPLIES,
    openapi_extra=openapi.takes_rows(
        ScoreRequest, arrays=examples.ARRAYS, records=examples.RECORDS
    ),
)
async def score(request: Request, ref: Ref) -> Response:
    """Each row's log-density, responsibilities, p-value and anomaly flag."""
    context = await context_of(request)
    posted = await receive(request, context.batch_limits)
    model = await context.model(ref)
    media_type = tables.negotiate(posted.header(b"accept"))

    def read() -> tuple[tables.Rows, ScoreOptions]:
        upload = posted.upload()
        options = ScoreOptions.parse(upload.options) if upload.options else DEFAULT_OPTIONS
        return upload.rows(model.detector.schema), options

    def answer() -> bytes:
        columns = context.scorer.score(model, rows.points, options)
        if rows.ids is not None:
            columns = {"id": rows.ids, **columns}
        return tables.write(media_type, {"model": model.name, "version": model.version}, columns)

    rows, options = await context.compute(read, posted.is_light)
    light = media_type in (tables.JSON, tables.NPZ) and is_light(model, rows.points, options)
    return Response(await context.compute(answer, light), media_type=media_type)
