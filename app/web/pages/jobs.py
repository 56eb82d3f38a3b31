"""Training from an uploaded file, and the jobs that it becomes."""

import shutil

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from app.usecases.orders import Order
from app.usecases.views import Job
from app.web.context import Current
from app.web.pages.forms import Submitted
from app.web.pages.render import PageRoute, page, redirect
from app.web.parameters import After

router = APIRouter(route_class=PageRoute)

_PATIENCE = 3  # seconds that a job may take to lead straight to its model


@router.post("/train")
async def train(request: Request, form: Submitted, context: Current) -> Response:
    jobs, name = context.service.jobs, form.fields.pop("name", "")
    order = Order(kind="train", ref=name, content_type=form.media_type, query=form.options())

    def submit() -> Job:
        with jobs.spool() as path:
            with path.open("wb") as body:
                shutil.copyfileobj(form.file.file, body)
            return jobs.submit(order, path)

    job = await jobs.wait((await run_in_threadpool(submit)).id, _PATIENCE)
    return redirect(request, f"/models/{job.name}" if job.promoted else f"/jobs/{job.id}")


@router.get("/jobs")
def list_jobs(request: Request, context: Current, after: After = None) -> Response:
    return page(request, "jobs.html", jobs=context.service.jobs.list(after=after))


@router.get("/jobs/{id}")
def show_job(request: Request, id: str, context: Current) -> Response:
    return page(request, "job.html", job=context.service.jobs.get(id))


@router.post("/jobs/{id}/cancel")
def cancel_job(request: Request, id: str, context: Current) -> Response:
    return redirect(request, f"/jobs/{context.service.jobs.cancel(id).id}")
