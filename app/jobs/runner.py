"""Takes jobs off the queue, and watches over the trainer process that runs them."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from app.errors import ConflictError, InvalidError, ServiceError, UnavailableError
from app.jobs.process import TrainerProcess
from app.settings import Settings
from app.store.queue import Claim, Queue
from app.usecases.resources import Failure, Outcome, Progress

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
POLL_SECONDS = 0.25  # for jobs from other processes, and for being told to stop
START_SECONDS = 600  # for a new trainer, which may have to compile on a busy machine
STOP_SECONDS = 1  # for a trainer to drop a job, before it is killed
RENEW_SECONDS = 0.5  # also how often progress is recorded, and a cancellation is noticed


class Runner(threading.Thread):
    """Calls `on_release` with a job's id whenever it has let go of the job."""

    def __init__(self, queue: Queue, settings: Settings, on_release: Callable[[str], None]) -> None:
        super().__init__(name="runner", daemon=True)
        self._queue, self._settings, self._on_release = queue, settings, on_release
        self._trainer = TrainerProcess(settings)
        self._woken = threading.Event()
        self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                if claim := self._queue.claim():
                    self._work(claim)
                    continue
            except UnavailableError:
                pass  # a claimed job returns to the queue when its lease runs out
            except Exception:
                logger.exception("a job could not be run")
            self._woken.wait(POLL_SECONDS)
        self._trainer.kill()

    def _work(self, claim: Claim) -> None:
        logger.info("job started", extra={"job": claim.id, "attempt": claim.attempts})
        if claim.attempts > MAX_ATTEMPTS:
            interrupted = UnavailableError(f"the job was interrupted {MAX_ATTEMPTS} times")
            failure: Failure | None = Failure.of(interrupted)
        else:
            failure = self._supervise(claim)

        if failure is None:
            pass
        elif self._stopping:  # not the job's fault, so this attempt does not count
            self._queue.release(claim, claim.attempts - 1, delay=0)
        elif failure.status == UnavailableError.status and claim.attempts < MAX_ATTEMPTS:
            self._queue.release(claim, claim.attempts, delay=claim.attempts**2)
        else:
            outcome = Outcome(error=failure).model_dump(mode="json")
            self._queue.fail(claim, outcome, repeatable=failure.status != InvalidError.status)
        # A failure's detail may quote a cell, so it stays out of the log.
        result = failure.title if failure else "ok"
        logger.info("job stopped", extra={"job": claim.id, "result": result})
        self._on_release(claim.id)

    def _supervise(self, claim: Claim) -> Failure | None:
        """Have the trainer run the job. None means success."""
        if not self._trainer.alive:
            self._replace_trainer()
        try:
            self._trainer.pipe.send(claim)
            return self._follow(claim)
        except (EOFError, OSError):
            error: ServiceError = UnavailableError("the trainer died, perhaps for lack of memory")
        except ServiceError as reason:
            error = reason
        if self._stopping or not self._interrupt():
            self._replace_trainer()
        return Failure.of(error)

    def _follow(self, claim: Claim) -> Failure | None:
        """Record the trainer's progress and renew the lease, until the job ends or must stop."""
        pipe, timeout = self._trainer.pipe, self._settings.job_timeout
        progress, renewed_at = Progress(), monotonic()
        deadline = monotonic() + START_SECONDS + timeout
        while True:
            if pipe.poll(POLL_SECONDS):
                message: Progress | Failure | None = pipe.recv()
                if not isinstance(message, Progress):
                    return message
                # The time that a trainer takes to start is not the job's.
                progress, deadline = message, min(deadline, monotonic() + timeout)
            if self._stopping:
                raise UnavailableError("the service is stopping")
            if monotonic() > deadline:
                raise InvalidError(
                    f"the job ran past its time limit of {timeout:g} s (GMM_JOB_TIMEOUT)"
                )
            if monotonic() > renewed_at + RENEW_SECONDS:
                with suppress(UnavailableError):  # the database may be back before the job ends
                    if not self._queue.renew(claim, progress.model_dump(mode="json")):
                        raise ConflictError("the job was cancelled or taken over")
                renewed_at = monotonic()

    def _interrupt(self) -> bool:
        """Whether the trainer drops its job when asked. That spares the next job a start."""
        pipe = self._trainer.pipe
        with suppress(EOFError, OSError):
            pipe.send(None)
            while pipe.poll(STOP_SECONDS):
                if not isinstance(pipe.recv(), Progress):
                    return True
        return False

    def _replace_trainer(self) -> None:
        self._trainer.kill()
        if not self._stopping:
            self._trainer = TrainerProcess(self._settings)
