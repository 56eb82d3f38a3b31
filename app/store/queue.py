"""The durable queue of jobs. A worker holds a job by a lease, which it must keep renewing."""

import time
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.errors import BusyError, InvalidError
from app.store.database import Database
from app.store.schema import jobs

Json = Mapping[str, Any]

ACTIVE = ("queued", "running")
_is_active = jobs.c.status.in_(ACTIVE)
_NO_LEASE = {"lease": None}
_NO_KEY = {"idempotency_key": None}  # a request with the same key starts a new job


class Claim(NamedTuple):
    """A job as the worker that holds its lease sees it."""

    id: str
    lease: str
    attempts: int
    task: Json


class Queue:
    def __init__(self, database: Database, capacity: int, lease_seconds: float) -> None:
        self._database = database
        self._capacity = capacity
        self._lease_seconds = lease_seconds

    def check_room(self, name: str) -> None:
        with self._database.read() as connection:
            self._check_room(connection, name)

    def add(self, id: str, name: str, task: Json, key: str | None, fingerprint: str | None) -> str:
        """Queue a job and return its id, which is an earlier job's if that has the same key."""
        with self._database.write() as connection:
            if key and (earlier := _one(connection, jobs.c.idempotency_key == key)):
                if earlier["fingerprint"] != fingerprint:
                    raise InvalidError("this Idempotency-Key was used for a different request")
                return str(earlier["id"])
            self._check_room(connection, name)
            connection.execute(
                jobs.insert()
                .values(id=id, name=name, task=task, idempotency_key=key, fingerprint=fingerprint)
                .values(status="queued", attempts=0, free_at=0, progress={}, outcome={})
                .values(created_at=time.time())
            )
        return id

    def claim(self) -> Claim | None:
        """Take a job that nobody holds. Models take turns, and each one's jobs run in order."""
        heads = sa.select(sa.func.min(jobs.c.number)).where(_is_active).group_by(jobs.c.name)
        free = jobs.c.number.in_(heads) & (jobs.c.free_at <= time.time())
        with self._database.read() as connection:  # an idle worker takes no turns at writing
            if not _one(connection, free):
                return None
        with self._database.write() as connection:
            if not (job := _one(connection, free, _waiting_since())):
                return None
            claim = Claim(job["id"], uuid.uuid4().hex, job["attempts"] + 1, job["task"])
            connection.execute(
                jobs.update()
                .filter_by(id=claim.id)
                .values(status="running", lease=claim.lease, attempts=claim.attempts)
                .values(started_at=time.time(), free_at=time.time() + self._lease_seconds)
            )
        return claim

    def renew(self, claim: Claim, progress: Json) -> bool:
        """Extend the lease. False means that the job was cancelled or taken over."""
        with self._database.write() as connection:
            renewal = _held(claim).values(free_at=time.time() + self._lease_seconds)
            renewed = connection.execute(renewal.values(progress=progress))
            return renewed.rowcount == 1

    def release(self, claim: Claim, attempts: int, delay: float) -> None:
        """Put a job back, for any worker to take after `delay` seconds."""
        with self._database.write() as connection:
            connection.execute(
                _held(claim)
                .where(_is_active)
                .values(
                    status="queued", attempts=attempts, free_at=time.time() + delay, **_NO_LEASE
                )
            )

    def fail(self, claim: Claim, outcome: Json, repeatable: bool) -> None:
        with self._database.write() as connection:
            ending = _end(_held(claim), "failed").values(outcome=outcome)
            connection.execute(ending.values(_NO_KEY) if repeatable else ending)

    def cancel(self, id: str) -> None:
        with self._database.write() as connection:
            _cancel(connection, jobs.c.id == id)

    def get(self, id: str) -> sa.RowMapping | None:
        with self._database.read() as connection:
            return _one(connection, jobs.c.id == id)

    def page(self, filters: Json, before: int | None, limit: int) -> list[sa.RowMapping]:
        query = jobs.select().filter_by(**filters).order_by(jobs.c.number.desc()).limit(limit)
        if before is not None:
            query = query.where(jobs.c.number < before)
        with self._database.read() as connection:
            return list(connection.execute(query).mappings())

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)
        with self._database.read() as connection:
            return dict(connection.execute(query).all())

    def forget(self, ended_before: float) -> None:
        with self._database.write() as connection:
            connection.execute(jobs.delete().where(jobs.c.finished_at < ended_before))

    def _check_room(self, connection: sa.Connection, name: str) -> None:
        """A full queue still takes the jobs of a model that has less than its equal share."""
        query = sa.select(jobs.c.name, sa.func.count()).where(jobs.c.status == "queued")
        waiting = {name: 0} | dict(connection.execute(query.group_by(jobs.c.name)).all())
        total = sum(waiting.values())
        if total >= self._capacity and waiting[name] >= self._capacity // len(waiting):
            raise BusyError(f"{total} jobs are already waiting (GMM_MAX_QUEUED_JOBS)")


def succeed(connection: sa.Connection, claim: Claim, outcome: Json, progress: Json) -> bool:
    """End a job within the transaction that publishes its version. False if it is not held."""
    ending = _end(_held(claim), "succeeded").values(outcome=outcome, progress=progress)
    return connection.execute(ending).rowcount == 1


def abandon_jobs(connection: sa.Connection, name: str) -> None:
    """Within the transaction that deletes a model, see that no job brings it back or names it."""
    _cancel(connection, jobs.c.name == name)
    connection.execute(jobs.update().filter_by(name=name).values(_NO_KEY))


def _cancel(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    connection.execute(_end(jobs.update().where(which), "cancelled").values(_NO_LEASE | _NO_KEY))


def _held(claim: Claim) -> sa.Update:
    return jobs.update().filter_by(id=claim.id, lease=claim.lease)


def _end(update: sa.Update, status: str) -> sa.Update:
    return update.where(_is_active).values(status=status, finished_at=time.time())


def _waiting_since() -> sa.ColumnElement[float]:
    """A job waits from its arrival, or from the end of its model's previous job."""
    earlier = jobs.alias()
    after_arrival = (earlier.c.name == jobs.c.name) & (earlier.c.finished_at > jobs.c.created_at)
    ended = sa.select(sa.func.max(earlier.c.finished_at)).where(after_arrival).scalar_subquery()
    return sa.func.coalesce(ended, jobs.c.created_at)


def _one(
    connection: sa.Connection, which: sa.ColumnElement[bool], *order: sa.ColumnElement[float]
) -> sa.RowMapping | None:
    query = jobs.select().where(which).order_by(*order, jobs.c.number).limit(1)
    return connection.execute(query).mappings().first()
