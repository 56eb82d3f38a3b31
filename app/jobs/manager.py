"""Where jobs are submitted, looked up, waited for and cancelled."""

import asyncio
import hashlib
import re
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, get_args

from sqlalchemy import RowMapping

from app.errors import ConflictError, NotFoundError, ServiceError, UnavailableError
from app.jobs.runner import Runner
from app.settings import Settings
from app.store.catalogue import check_distinct
from app.store.files import INCOMING, upload_key
from app.store.names import Ref, check_name
from app.store.queue import ACTIVE, Queue
from app.usecases.job_requests import JobRequest, Task
from app.usecases.resources import Job, JobStatus, Page, cursor, page
from app.usecases.versions import Versions

POLL_SECONDS = 0.1  # for a job that ends in another process
MAX_POLLS = 100  # a second, by all waiting callers together: polls take the CPU from scoring
HISTORY_SECONDS = 30 * 86_400
STOP_SECONDS = 5  # for a runner to put its job back, after which the lease does
LEFTOVER_SECONDS = 3600  # until a file that no job owns is taken for a crash's leftover


class JobManager:
    def __init__(self, versions: Versions, settings: Settings) -> None:
        self._versions, self._store, self._settings = versions, versions.store, settings
        self._queue = Queue(self._store.database, settings.max_queued_jobs, settings.job_lease)
        self._runners: list[Runner] = []
        self._waiters: dict[Callable[[], Any], str] = {}  # how to wake each, and for which job

    def start(self) -> None:
        for _ in range(self._settings.trainers):
            self._runners.append(Runner(self._queue, self._settings, self._wake_waiters))
            self._runners[-1].start()

    def stop(self) -> None:
        for runner in self._runners:
            runner.stop()
        for runner in self._runners:
            runner.join(STOP_SECONDS)

    def spool(self, name: str) -> AbstractContextManager[Path]:
        """An empty file to write a request's body to, and then to `submit` for the model `name`."""
        self._queue.check_room(name)
        return self._store.files.temporary()

    def submit(self, request: JobRequest, body: Path, idempotency_key: str | None = None) -> Job:
        """Queue a job, which takes over the file `body`. A repeated key returns the first job."""
        model = self._store.catalogue.model(request.name)
        with self._store.database.read() as connection:
            check_distinct(connection, request.name)
        request.check(body, self._settings)
        if request.kind == "update":
            model.resolve(Ref.parse(request.ref).target)
        key = fingerprint = None
        if idempotency_key:
            key = hashlib.sha256(f"{request.name} {idempotency_key}".encode()).hexdigest()
            fingerprint = _fingerprint(request, body)

        task = Task(order=request, size=body.stat().st_size, interventions=model.interventions)
        new_id, id = uuid.uuid4().hex, None
        self._store.files.move_in(body, upload_key(new_id))
        try:
            stored = task.model_dump(by_alias=True)
            id = self._queue.add(new_id, request.name, stored, key, fingerprint)
        finally:
            if id != new_id:
                self._store.files.remove(upload_key(new_id))
        for runner in self._runners:
            runner.wake()
        return self.get(id)

    def get(self, id: str) -> Job:
        job = _to_job(self._row(id))
        if job.version is not None:
            self._versions.registry.sync()  # whoever hears of a version here can score it here
            with suppress(ServiceError):  # it may have been deleted since
                job.model = self._versions.get(f"{job.name}@{job.version}")
        return job

    async def wait(self, id: str, timeout: float) -> Job:
        """The job, once it has ended or `timeout` seconds have passed."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(ended.set)

        deadline = loop.time() + timeout
        self._waiters[wake] = id
        try:
            while not await asyncio.to_thread(self._clean_up_if_ended, id):
                if (left := deadline - loop.time()) <= 0:
                    break
                pause = max(POLL_SECONDS, len(self._waiters) / MAX_POLLS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), min(pause, left))
                ended.clear()
        finally:
            del self._waiters[wake]
        return await asyncio.to_thread(self.get, id)

    def cancel(self, id: str) -> Job:
        self._queue.cancel(self._row(id)["id"])
        self._wake_waiters(id)
        job = self.get(id)
        if job.status != "cancelled":
            raise ConflictError(f"the job has already {job.status}")
        return job

    def list(
        self,
        status: JobStatus | None = None,
        name: str | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> Page[Job]:
        filters = {"status": status, "name": name and check_name(name)}
        rows = self._queue.page({k: v for k, v in filters.items() if v}, cursor(after), limit + 1)
        return page({row["number"]: _to_job(row) for row in rows}, limit)

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(get_args(JobStatus), 0) | self._queue.counts()

    def sweep(self) -> None:
        """Forget old jobs, and remove the files that a crash left behind."""
        self._queue.forget(time.time() - HISTORY_SECONDS)
        self._store.sweep()
        for file, written_at in self._store.files.listing(INCOMING).items():
            job = self._queue.get(file)
            is_old = written_at < time.time() - LEFTOVER_SECONDS
            if (job and job["status"] not in ACTIVE) or (not job and is_old):
                self._store.files.remove(upload_key(file))

    def _row(self, id: str) -> RowMapping:
        if re.fullmatch("[0-9a-f]{32}", id) and (row := self._queue.get(id)):
            return row
        raise NotFoundError(f"there is no job {id[:200]!r}")

    def _clean_up_if_ended(self, id: str) -> bool:
        """Whether the job has ended. If so, its rows are removed."""
        ended = self._row(id)["status"] not in ACTIVE
        if ended:
            with suppress(UnavailableError):  # left to `sweep`
                self._store.files.remove(upload_key(id))
        return ended

    def _wake_waiters(self, id: str) -> None:
        if self._clean_up_if_ended(id):
            for wake, awaited in self._waiters.copy().items():
                if awaited == id:
                    wake()


def _to_job(row: RowMapping) -> Job:
    return Job.model_validate({**row, **row["outcome"], "kind": row["task"]["order"]["kind"]})


def _fingerprint(request: JobRequest, body: Path) -> str:
    with body.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(ascii((request.kind, request.ref, sorted(request.query.items()))).encode())
    return digest.hexdigest()
