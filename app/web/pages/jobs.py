"""Jobs. One that failed, or only made a preview, leads back to its form."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app.errors import ConflictError, NotFoundError
from app.usecases import inputs
from app.web.context import Current
from app.web.pages.fields import ROLE_NAMES
from app.web.pages.forms import FormState, Storage
from app.web.pages.render import page, redirect
from app.web.parameters import After
from gmm.data.names import fold_name

router = APIRouter()


@router.get("/jobs")
def list_jobs(request: Request, context: Current, after: After = None) -> Response:
    return page(request, "jobs.html", jobs=context.service.jobs.list(after=after))


@router.get("/jobs/{id}")
def show_job(request: Request, id: str, context: Current, storage: Storage) -> Response:
    job = context.service.jobs.get(id)
    form = FormState(typed={"name": job.name})
    with suppress(NotFoundError):  # it came by the API, or long ago
        form = FormState.model_validate_json(storage.read(id, "form"))
    form.error = job.error.detail if job.error else ""
    elapsed = (job.finished_at or datetime.now(UTC)) - (job.started_at or job.created_at)
    return page(
        request,
        "job.html",
        job=job,
        form=form,
        seconds=elapsed.total_seconds(),
        role_of=_roles(form),
    )


@router.post("/jobs/{id}/cancel")
def cancel_job(request: Request, id: str, context: Current) -> Response:
    with suppress(ConflictError):  # it has just ended, and its page says how
        context.service.jobs.cancel(id)
    return redirect(request, f"/jobs/{id}")


def _roles(form: FormState) -> Callable[[str], str | None]:
    """Finds the option by which the form gave a column its role."""
    given = inputs.parse(item for item in form.typed.items() if item[0] in ROLE_NAMES)
    roles = {
        fold_name(str(column)): option
        for option, value in given.items()
        for column in (value if isinstance(value, list) else [value])
    }
    return lambda column: roles.get(fold_name(column))
