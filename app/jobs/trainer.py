"""The trainer process: it runs one job after another, and dies with its parent."""

import logging
import math
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic

import sqlalchemy as sa

import gmm
from app import kernels, tables
from app.errors import ConflictError, InvalidError, ServiceError, UnavailableError
from app.settings import Settings
from app.store import queue
from app.store.files import upload_key
from app.store.store import Store
from app.telemetry import logs
from app.usecases import training
from app.usecases.job_requests import Task
from app.usecases.resources import Failure, Outcome, Progress
from app.usecases.rollout import publishing

logger = logging.getLogger("app.jobs.trainer")

REPORT_SECONDS = 0.1


class Attempt:
    """One run of a job. The parent hears `Progress`, then a `Failure` or None.

    Any message from the parent in between interrupts the job.
    """

    def __init__(
        self, store: Store, settings: Settings, claim: queue.Claim, parent: Connection
    ) -> None:
        self._store, self._settings, self._claim, self._parent = store, settings, claim, parent
        self._task = Task(**claim.task)
        self._progress = Progress()
        self._reported_at = -math.inf

    def run(self) -> Failure | None:
        try:
            self._run()
        except (ServiceError, gmm.GMMError) as error:
            if isinstance(error, UnavailableError):
                logger.warning(str(error), extra={"job": self._claim.id}, exc_info=True)
            return Failure.of(error)
        except MemoryError:
            return Failure.of(InvalidError("the job needs more memory than the trainer can get"))
        except Exception:
            logger.exception("the trainer failed", extra={"job": self._claim.id})
            return Failure.of(ServiceError("the trainer failed; the log has the cause"))
        return None

    def _run(self) -> None:
        request, store, settings = self._task.request, self._store, self._settings
        self._report("reading", 0, None)
        use_case = training.train if request.kind == "train" else training.update
        result = use_case(store, settings, request, self._body(), self._report)
        if isinstance(result, tables.Preview):
            with store.database.write() as connection:
                return self._succeed(connection, Outcome(preview=result))
        interventions, keep = self._task.interventions, settings.keep_versions
        with publishing(store, request.name, result, request.kind, interventions, keep) as saved:
            return self._succeed(*saved)

    def _body(self) -> bytes:
        """Uploads are not flushed to disk, so a power cut may have lost one or cut it short."""
        with suppress(KeyError):
            body = self._store.files.read(upload_key(self._claim.id))
            if len(body) == self._task.size:
                return body
        raise ConflictError("the job's rows were lost: send them again")

    def _report(self, stage: str, iteration: int, log_likelihood: float | None) -> None:
        self._progress = Progress(stage=stage, iteration=iteration, log_likelihood=log_likelihood)
        if monotonic() > self._reported_at + REPORT_SECONDS:
            if self._parent.poll():
                raise ConflictError("the job was interrupted")
            self._parent.send(self._progress)
            self._reported_at = monotonic()

    def _succeed(self, connection: sa.Connection, outcome: Outcome) -> None:
        ending, progress = outcome.model_dump(mode="json"), self._progress.model_dump(mode="json")
        if not queue.succeed(connection, self._claim, ending, progress):
            raise ConflictError("the job was cancelled or taken over")


def main() -> None:
    # When to stop is the parent's decision, also if a signal is sent to all of its processes.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    parent = Connection(int(sys.argv[1]))
    settings: Settings = parent.recv()
    logs.configure(settings.log_level)
    gmm.set_threads(settings.threads)
    kernels.warm_up()
    store = Store(settings)
    while True:
        if claim := parent.recv():  # None was meant to interrupt the previous job
            parent.send(Attempt(store, settings, claim, parent).run())


def _die_with_parent() -> None:
    """The parent never writes to our input, which ends however the parent does."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
