"""Training from an uploaded file, or from its preview."""

import hashlib
import io
import shutil

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from app.errors import InvalidError
from app.jobs.manager import JobManager
from app.usecases.inputs import to_text
from app.usecases.job_requests import JobRequest, TrainOptions
from app.usecases.resources import Job
from app.web import problems
from app.web.context import Current
from app.web.pages.forms import MISTAKES, Entries, Submission, Submitted
from app.web.pages.render import page, redirect

router = APIRouter()

_PATIENCE = 3  # seconds that a job may take to lead straight to its model


@router.get("/train")
def show_form(request: Request) -> Response:
    return page(request, "train.html", form=Entries())


@router.post("/train")
async def train(request: Request, form: Submitted, context: Current) -> Response:
    jobs = context.service.jobs
    try:
        job = await run_in_threadpool(_submit, form, jobs)
    except MISTAKES as error:
        entries = await form.refused(error)
        return page(request, "train.html", problems.describe(error).status, form=entries)
    job = await jobs.wait(job.id, _PATIENCE)
    if job.promoted:
        return redirect(request, f"/models/{job.name}")

    def keep_for_the_job_s_page() -> None:
        form.scratch.write(job.id, "entries", io.BytesIO(form.keep().model_dump_json().encode()))

    await run_in_threadpool(keep_for_the_job_s_page)
    return redirect(request, f"/jobs/{job.id}")


def _submit(form: Submission, jobs: JobManager) -> Job:
    typed = form.entries.typed
    nonce, dry_run = typed.pop("nonce", ""), "dry_run" in typed and bool(typed.pop("dry_run"))
    _type_in_roles(form)
    file = (
        io.BytesIO() if "source" in typed and not (form.file or form.entries.kept) else form.open()
    )
    options = form.options(TrainOptions, but=["name"]) | {"dry_run": dry_run}
    order = JobRequest(
        kind="train", ref=typed.get("name", ""), content_type=form.media_type, query=options
    )
    with jobs.spool(order.name) as path:
        with path.open("wb+") as body:
            shutil.copyfileobj(file, body)
            body.seek(0)
            digest = hashlib.file_digest(body, "sha256").hexdigest()
        # A double click sends one form twice with the same content, and gets one job.
        return jobs.submit(order, path, nonce and f"{nonce} {digest} {order.model_dump_json()}")


def _type_in_roles(form: Submission) -> None:
    """Turn the roles that were chosen in a preview into the options that say the same."""
    columns: dict[str, list[str]] = {}
    for option, _, column in (role.partition("=") for role in form.roles):
        columns.setdefault(option, []).append(column)
    for option, names in columns.items():
        form.entries.typed[option] = names[0] if option.endswith("_column") else to_text(names)
    for option, names in columns.items():
        if option.endswith("_column") and len(names) > 1:
            raise InvalidError(f"There is only one {option}, but {to_text(names)} were chosen.")
