"""Scoring an uploaded file: its flagged rows with their reasons, and every row as CSV."""

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.costs import spend
from app.store.registry import LoadedModel
from app.usecases import formatting
from app.usecases.options import ScoreOptions
from app.usecases.scoring import Columns
from app.web.context import Context, Current
from app.web.pages.forms import FormState, Storage, Submission, Submitted
from app.web.pages.render import HEADERS, page
from app.web.pages.storage import Part

router = APIRouter()

_PAGE_ROWS, _MOST_LISTED = 500, 20_000  # each page reads the whole list
_FLAGGED_ROW_BYTES = 3000  # of memory, as objects and as text
_TOP = 3  # reasons a row, unless the form says otherwise
_MINOR = 0.2  # of the main reason's share; a smaller one would blame an ordinary cell


class FlaggedRow(BaseModel):
    row: int
    line: int | None
    id: Any
    context: list[str]  # its time and its entity, as they were sent
    p_value: float
    component: int
    pooled: bool
    error: str | None
    view: str
    reasons: list[tuple[float, str]]  # each with its share of the surprise


class Results(BaseModel):
    name: str
    version: int
    filename: str
    n_rows: int
    n_pooled: int
    n_flagged: int
    false_alarm_rate: float
    skipped: list[tables.Skipped]
    flagged: list[FlaggedRow]  # the most unusual first, as many as can be explained


@router.get("/models/{ref}/score")
async def show_form(request: Request, ref: str, context: Current) -> Response:
    return page(request, "score.html", model=await context.plane.model(ref), form=FormState())


@router.post("/models/{ref}/score")
async def score(ref: str, form: Submitted, context: Current) -> Response:
    return await form.run(context, ref, _score, "score.html", "/scores")


@router.get("/scores/{id}")
def show_results(
    request: Request, id: str, storage: Storage, start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    results = Results.model_validate_json(storage.read(id, "flagged"))
    return page(request, "scores.html", id=id, results=results, start=start, size=_PAGE_ROWS)


@router.get("/scores/{id}/scores.csv")
def download(id: str, storage: Storage) -> Response:
    attachment = {"Content-Disposition": "attachment"}
    return Response(storage.read(id, "scores"), headers=HEADERS | attachment, media_type=tables.CSV)


def _score(context: Context, model: LoadedModel, form: Submission) -> dict[Part, bytes]:
    upload = form.upload(form.options(ScoreOptions), context.plane.batch_limits)
    asked = ScoreOptions.parse(upload.options)
    batch = upload.rows(model.detector.schema, asked.on_error)

    context_columns = model.detector.schema.features[len(model.detector.features) :]

    @functools.cache
    def sent(feature: str) -> list[Any]:
        assert batch.sent
        return batch.sent(model.detector.schema.features.index(feature)).to_list()

    def write(scores: Columns) -> dict[Part, bytes]:
        rows = np.flatnonzero(scores["is_anomaly"])
        rows = rows[scores["p_value"][rows].argsort(kind="stable")]
        # A stale model flags every row, which must not cost the user the whole answer.
        most = context.settings.max_explained_cells // len(model.detector.features)
        listed = rows[: min(most, _MOST_LISTED)]
        explained = context.scoring.explain(model, batch.points[listed], asked.top or _TOP)
        spend(_FLAGGED_ROW_BYTES * len(listed) + 16 * len(batch.points))
        flagged = [
            _flagged(row, batch, scores, ranked, context_columns, sent)
            for row, ranked in zip(listed.tolist(), explained, strict=True)
        ]
        results = Results(
            name=model.name,
            version=model.version,
            filename=form.state.filename,
            n_rows=len(batch.points),
            n_pooled=int(np.sum(scores.get("pooled", 0))),
            n_flagged=len(rows),
            false_alarm_rate=asked.false_alarm_rate or model.detector.false_alarm_rate,
            skipped=list(batch.skipped),
            flagged=flagged,
        )
        return {"flagged": results.model_dump_json().encode(), "scores": _csv(results, scores)}

    # The page needs every output, whatever a JSON file asks for beside its points.
    options = ScoreOptions(false_alarm_rate=asked.false_alarm_rate, on_error=asked.on_error)
    return context.scoring.answer(model, batch, options, write)


def _flagged(
    row: int,
    batch: tables.Batch,
    scores: Columns,
    ranked: list[dict[str, Any]],
    context_columns: Sequence[str],
    sent: Callable[[str], list[Any]],
) -> FlaggedRow:
    error = scores["error"][row] if "error" in scores else None
    ranked = [] if error else [x for x in ranked if x["share"] >= _MINOR * ranked[0]["share"]]
    return FlaggedRow(
        row=row,
        line=batch.line(row),
        id=scores["id"][row] if "id" in scores else None,
        context=[str(sent(name)[row] or "") for name in context_columns],
        p_value=scores["p_value"][row],
        component=scores["component"][row],
        pooled="pooled" in scores and scores["pooled"][row],
        error=error,
        view=formatting.view(ranked[0]) if ranked else "" if error else "without any value",
        reasons=[
            (x["share"], formatting.reason(x, x["observed"] is None and sent(x["feature"])[row]))
            for x in ranked
        ],
    )


def _csv(results: Results, scores: Columns) -> bytes:
    views, reasons = [""] * results.n_rows, [""] * results.n_rows
    for found in results.flagged:
        views[found.row] = found.view
        reasons[found.row] = "; ".join(text for _, text in found.reasons)
    columns = {"row": np.arange(results.n_rows), **scores, "reasons": reasons, "view": views}
    return tables.write(tables.CSV, {}, columns)
