"""A form whose file a model works on. Its results get an address, which can be opened again."""

import io
import uuid
from collections.abc import Callable, Mapping

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from app.store.registry import LoadedModel
from app.web import problems
from app.web.context import Context
from app.web.pages.forms import MISTAKES, Submission
from app.web.pages.render import page, redirect
from app.web.pages.scratch import Kind

Work = Callable[[Context, LoadedModel, Submission], Mapping[Kind, bytes]]


async def produce(
    request: Request,
    context: Context,
    ref: str,
    form: Submission,
    work: Work,
    template: str,
    folder: str,
) -> Response:
    """Keep what `work` returns and lead to `folder`/id; after a mistake, back to `template`."""
    model, id = await context.plane.model(ref), uuid.uuid4().hex
    try:
        results = await context.plane.run(request, model.name, lambda: work(context, model, form))
        for kind, content in results.items():
            await run_in_threadpool(form.scratch.write, id, kind, io.BytesIO(content))
    except MISTAKES as error:
        status, entries = problems.describe(error).status, await form.refused(error)
        return page(request, template, status, model=model, form=entries)
    return redirect(request, f"{folder}/{id}")
