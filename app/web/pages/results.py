"""Runs a model on a form's file. The results get an address, which can be opened again."""

import io
import uuid
from collections.abc import Callable, Mapping

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from app.store.registry import LoadedModel
from app.web import problems
from app.web.context import Context
from app.web.pages.forms import EXPECTED_ERRORS, Submission
from app.web.pages.render import page, redirect
from app.web.pages.storage import Part

Work = Callable[[Context, LoadedModel, Submission], Mapping[Part, bytes]]


async def run_form(
    request: Request,
    context: Context,
    ref: str,
    form: Submission,
    work: Work,
    template: str,
    results_path: str,
) -> Response:
    """Keep what `work` returns and redirect to it, or show `template` again with the error."""
    model, id = await context.plane.model(ref), uuid.uuid4().hex
    try:
        results = await context.plane.run(request, model.name, lambda: work(context, model, form))
        for part, content in results.items():
            await run_in_threadpool(form.storage.write, id, part, io.BytesIO(content))
    except EXPECTED_ERRORS as error:
        status, state = problems.describe(error).status, await form.with_error(error)
        return page(request, template, status, model=model, form=state)
    return redirect(request, f"{results_path}/{id}")
