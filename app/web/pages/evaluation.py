"""Evaluating one or two versions by an uploaded file's labels."""

from typing import Literal

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from app.store.registry import LoadedModel
from app.usecases.evaluation import EvaluationReport, Evaluator
from app.usecases.options import EvaluateOptions
from app.web.context import Context, Current
from app.web.pages.forms import FormState, Storage, Submission, Submitted
from app.web.pages.render import page, svg
from app.web.pages.storage import Part
from gmm.monitoring.evaluation import RATES

router = APIRouter()

_CURVE_RATES = (*RATES, *np.geomspace(1e-4, 0.999, 150))


class Results(BaseModel):
    filename: str
    own_rate: float
    report: EvaluationReport


@router.get("/models/{ref}/evaluate")
async def show_form(request: Request, ref: str, context: Current) -> Response:
    return page(request, "evaluate.html", model=await context.plane.model(ref), form=FormState())


@router.post("/models/{ref}/evaluate")
async def evaluate(ref: str, form: Submitted, context: Current) -> Response:
    return await form.run(context, ref, _evaluate, "evaluate.html", "/evaluations")


@router.get("/evaluations/{id}")
def show_results(request: Request, id: str, storage: Storage) -> Response:
    results = Results.model_validate_json(storage.read(id, "evaluation"))
    return page(
        request, "evaluation.html", id=id, results=results, rates=[*RATES, results.own_rate]
    )


@router.get("/evaluations/{id}/{kind}.svg")
async def plot(id: str, kind: Literal["recall", "precision"], storage: Storage) -> Response:
    def draw() -> bytes:
        from app.web.pages import plots

        results = Results.model_validate_json(storage.read(id, "evaluation"))
        return plots.to_svg(plots.of_evaluation(results.report, kind, results.own_rate))

    return await svg(draw)


def _evaluate(context: Context, model: LoadedModel, form: Submission) -> dict[Part, bytes]:
    upload = form.upload(form.options(EvaluateOptions), context.plane.batch_limits)
    results = Results(
        filename=form.state.filename,
        own_rate=model.detector.false_alarm_rate,
        report=Evaluator(context.scoring, context.service.registry).report(
            model, upload, _CURVE_RATES
        ),
    )
    return {"evaluation": results.model_dump_json().encode()}
