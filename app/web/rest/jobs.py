"""Training and updating, and the jobs that they become."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Header, Query
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from app import tables
from app.errors import ConflictError
from app.usecases.job_requests import JobRequest
from app.usecases.resources import Job, JobStatus, Page
from app.web import examples, openapi
from app.web.body import query_of
from app.web.context import Context, Current
from app.web.parameters import After, Limit, Name, Ref, only
from app.web.plane import while_connected
from app.web.problems import Problem
from app.web.rest.schemas import TrainRequest, UpdateRequest

router = APIRouter(prefix="/v1", tags=["Training"])

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=200, description="A retry with the same key gets the first call's job."),
]
_OUTCOMES: dict[int | str, dict[str, Any]] = {
    200: {"model": tables.Preview, "description": "With `dry_run`: how the table would be read."},
    201: {"description": "The job succeeded."},
    202: {"model": Job, "description": "The job is still going. Follow `Location`."},
}


@router.post(
    "/models/{name}/train",
    status_code=201,
    response_model=Job,
    responses=_OUTCOMES,
    openapi_extra=openapi.takes_rows(TrainRequest, geyser=examples.TRAIN),
)
async def train(
    request: Request,
    name: Name,
    context: Current,
    wait: Wait = 30,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fit a new version of the model."""
    job = await _submit(request, context, "train", name, idempotency_key)
    return await _outcome(request, context, job, wait)


@router.post(
    "/models/{ref}/update",
    status_code=201,
    response_model=Job,
    responses={status: _OUTCOMES[status] for status in (201, 202)},
    openapi_extra=openapi.takes_rows(UpdateRequest, batch=examples.ROWS),
)
async def update(
    request: Request,
    ref: Ref,
    context: Current,
    wait: Wait = 30,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fold a batch into the model as a new version, without the old rows."""
    job = await _submit(request, context, "update", ref, idempotency_key)
    return await _outcome(request, context, job, wait)


@router.get("/jobs")
def list_jobs(
    context: Current,
    status: JobStatus | None = None,
    name: str | None = None,
    after: After = None,
    limit: Limit = 100,
) -> Page[Job]:
    """Newest first, without their models."""
    return context.service.jobs.list(status, name, after, limit)


@router.get("/jobs/{id}")
async def get_job(request: Request, id: str, context: Current, wait: Wait = 0) -> Job:
    return await while_connected(request, context.service.jobs.wait(id, wait))


@router.delete("/jobs/{id}", dependencies=only())
def cancel_job(id: str, context: Current) -> Job:
    return context.service.jobs.cancel(id)


async def _submit(
    request: Request, context: Context, kind: Literal["train", "update"], ref: str, key: str | None
) -> Job:
    """Stream the body to disk as it is: parsing it is the trainer's work, not a scorer's."""
    jobs = context.service.jobs
    job_request = JobRequest(
        kind=kind,
        ref=ref,
        content_type=request.headers.get("content-type", ""),
        content_encoding=request.headers.get("content-encoding", ""),
        query={name: value for name, value in query_of(request).items() if name != "wait"},
    )
    async with contextmanager_in_threadpool(jobs.spool(job_request.name)) as path:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        return await run_in_threadpool(jobs.submit, job_request, path, key)


async def _outcome(request: Request, context: Context, job: Job, wait: float) -> Response:
    # A server that is shutting down cancels the wait. The job outlives it, so say where it is.
    with suppress(asyncio.CancelledError):
        job = await while_connected(request, context.service.jobs.wait(job.id, wait))
    location = {"Location": f"{request.scope['root_path']}/v1/jobs/{job.id}"}
    if job.error:
        return Problem(**job.error.model_dump(), job=job.id).response(location)
    if job.status == "cancelled":
        raise ConflictError(f"Job {job.id} was cancelled.")
    if job.preview:
        return _json(job.preview, 200, location)
    return _json(job, 201 if job.status == "succeeded" else 202, location)


def _json(body: BaseModel, status: int, headers: dict[str, str]) -> Response:
    return Response(body.model_dump_json(), status, headers, tables.JSON)
