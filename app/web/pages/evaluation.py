"""Judging one or two versions by an uploaded file's labels."""

import io
import uuid
from typing import Literal

import numpy as np
from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from app.usecases.evaluation import EvaluationReport, Evaluator
from app.usecases.options import EvaluateOptions
from app.web import problems
from app.web.context import Current
from app.web.pages import drawing
from app.web.pages.forms import MISTAKES, Entries, Kept, Submitted
from app.web.pages.render import page, redirect
from gmm.monitoring.evaluation import RATES

router = APIRouter()

_CURVE_RATES = (*RATES, *np.geomspace(1e-4, 0.999, 150))


class Results(BaseModel):
    filename: str
    own_rate: float
    report: EvaluationReport


@router.get("/models/{ref}/evaluate")
async def show_form(request: Request, ref: str, context: Current) -> Response:
    return page(request, "evaluate.html", model=await context.plane.model(ref), form=Entries())


@router.post("/models/{ref}/evaluate")
async def evaluate(request: Request, ref: str, form: Submitted, context: Current) -> Response:
    model, id = await context.plane.model(ref), uuid.uuid4().hex

    def judge() -> bytes:
        upload = form.upload(form.options(EvaluateOptions), context.plane.batch_limits)
        report = Evaluator(context.scorer, context.service.registry).report(
            model, upload, _CURVE_RATES
        )
        rate = model.detector.false_alarm_rate
        return (
            Results(filename=form.entries.filename, own_rate=rate, report=report)
            .model_dump_json()
            .encode()
        )

    try:
        results = await context.plane.run(request, model.name, judge)
        await run_in_threadpool(form.scratch.write, id, "evaluation", io.BytesIO(results))
    except MISTAKES as error:
        status, entries = problems.describe(error).status, await form.refused(error)
        return page(request, "evaluate.html", status, model=model, form=entries)
    return redirect(request, f"/evaluations/{id}")


@router.get("/evaluations/{id}")
def show_results(request: Request, id: str, scratch: Kept) -> Response:
    results = Results.model_validate_json(scratch.read(id, "evaluation"))
    return page(
        request, "evaluation.html", id=id, results=results, rates=[*RATES, results.own_rate]
    )


@router.get("/evaluations/{id}/{kind}.svg")
async def plot(id: str, kind: Literal["recall", "precision"], scratch: Kept) -> Response:
    def draw() -> bytes:
        from app.web.pages import plots

        results = Results.model_validate_json(scratch.read(id, "evaluation"))
        return plots.draw_curves(results.report, kind, results.own_rate)

    return await drawing.svg(draw)
