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
from app.web.context import Current
from app.web.pages.forms import EXPECTED_ERRORS, FormState, Submission, Submitted
from app.web.pages.render import page, redirect

router = APIRouter()

_WAIT_SECONDS = 3  # a job that goes live within this time leads straight to its model


@router.get("/train")
def show_form(request: Request) -> Response:
    return page(request, "train.html", form=FormState())


@router.post("/train")
async def train(request: Request, form: Submitted, context: Current) -> Response:
    jobs = context.service.jobs
    try:
        job = await run_in_threadpool(_submit, form, jobs)
    except EXPECTED_ERRORS as error:
        return await form.show_again("train.html", error)
    job = await jobs.wait(job.id, _WAIT_SECONDS)
    if job.promoted:
        return redirect(request, f"/models/{job.name}")
    # The job's page shows the form again, after a preview or a failure.
    saved = (await run_in_threadpool(form.save)).model_dump_json().encode()
    await run_in_threadpool(form.storage.write, job.id, "form", io.BytesIO(saved))
    return redirect(request, f"/jobs/{job.id}")


def _submit(form: Submission, jobs: JobManager) -> Job:
    typed = form.state.typed
    nonce, dry_run = typed.pop("nonce", ""), bool(typed.pop("dry_run", ""))
    _roles_to_options(form)
    reads_source = "source" in typed and not (form.file or form.state.file_id)
    file = io.BytesIO() if reads_source else form.open()
    options = form.options(TrainOptions, but=["name"]) | {"dry_run": dry_run}
    job_request = JobRequest(
        kind="train", ref=typed.get("name", ""), content_type=form.media_type, query=options
    )
    with jobs.spool(job_request.name) as path:
        with path.open("wb+") as body:
            shutil.copyfileobj(file, body)
            body.seek(0)
            digest = hashlib.file_digest(body, "sha256").hexdigest()
        # A double click sends one form twice with the same content, and gets one job.
        key = nonce and f"{nonce} {digest} {job_request.model_dump_json()}"
        return jobs.submit(job_request, path, key)


def _roles_to_options(form: Submission) -> None:
    """Turn the roles that were chosen in a preview into the options that say the same."""
    columns: dict[str, list[str]] = {}
    for option, _, column in (role.partition("=") for role in form.roles):
        columns.setdefault(option, []).append(column)
    for option, names in columns.items():
        form.state.typed[option] = names[0] if option.endswith("_column") else to_text(names)
    for option, names in columns.items():
        if option.endswith("_column") and len(names) > 1:
            raise InvalidError(f"There is only one {option}, but {to_text(names)} were chosen.")
