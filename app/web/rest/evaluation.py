"""POST /v1/models/{ref}/evaluate"""

from fastapi import APIRouter
from starlette.requests import Request

from app.usecases.evaluation import EvaluationReport, Evaluator
from app.usecases.options import EvaluateOptions
from app.web import examples, openapi
from app.web.context import Current
from app.web.parameters import Ref
from app.web.rest.schemas import Rows

router = APIRouter(tags=["Analysis"])


class EvaluateRequest(EvaluateOptions, Rows):
    pass


@router.post(
    "/v1/models/{ref}/evaluate",
    openapi_extra=openapi.takes_rows(EvaluateRequest, labelled=examples.LABELLED),
)
async def evaluate(request: Request, ref: Ref, context: Current) -> EvaluationReport:
    """What each false-alarm rate would catch among labelled rows, in one version or two."""
    evaluator = Evaluator(context.scorer, context.service.registry)
    return await context.plane.answer(
        request, ref, lambda model, body: evaluator.report(model, body.upload())
    )
