"""Scoring an uploaded file: its flagged rows with their reasons, or every score as CSV."""

import numpy as np
from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.errors import TooLargeError
from app.usecases.scoring import ScoreOptions
from app.web.context import Current
from app.web.pages.forms import Submitted
from app.web.pages.render import HEADERS, PageRoute, page

router = APIRouter(route_class=PageRoute)

_MOST_SHOWN = 100


@router.post("/models/{ref}/score")
async def score(request: Request, ref: str, form: Submitted, context: Current) -> Response:
    model, limits = await context.model(ref), context.batch_limits
    detector, download = model.detector, form.fields.pop("download", None)
    if (form.file.size or 0) > limits.max_bytes:
        raise TooLargeError(f"A file to score may have at most {limits.max_bytes:,} bytes.")

    def answer() -> Response:
        upload = tables.read(form.file.file.read(), form.media_type, "", form.options(), limits)
        options, rows = ScoreOptions.parse(upload.options), upload.rows(detector.schema)
        # A page needs every output, whatever a JSON file asks for beside its points.
        options = ScoreOptions(false_alarm_rate=options.false_alarm_rate)
        scores = context.scorer.score(model, rows.points, options)
        if download:
            columns = scores if rows.ids is None else {"id": rows.ids, **scores}
            attachment = {"Content-Disposition": f'attachment; filename="{model.name}-scores.csv"'}
            body = tables.write(tables.CSV, {}, columns)
            return Response(body, headers=HEADERS | attachment, media_type=tables.CSV)

        flagged = np.flatnonzero(scores["is_anomaly"])
        most = min(_MOST_SHOWN, context.settings.max_explained_cells // len(detector.features))
        shown = flagged[scores["p_value"][flagged].argsort(kind="stable")[:most]]
        return page(
            request,
            "scores.html",
            model=model,
            filename=form.file.filename,
            rows=rows,
            scores=scores,
            rate=options.false_alarm_rate or detector.false_alarm_rate,
            n_flagged=len(flagged),
            reasons=dict(zip(shown.tolist(), detector.explain(rows.points[shown]), strict=True)),
        )

    return await context.compute(answer)
