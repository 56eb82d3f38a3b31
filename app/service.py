"""The service's state and background work, opened and closed as one."""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from app.errors import UnavailableError
from app.jobs.manager import JobManager
from app.settings import Settings
from app.store.registry import Registry
from app.store.store import Store
from app.telemetry import logs
from app.usecases.recovery import recover
from app.usecases.versions import Versions

logger = logging.getLogger(__name__)

SYNC_SECONDS = 0.2
SWEEP_SECONDS = 15
JOIN_SECONDS = 2  # a thread that waits for a frozen dependency does not hold up the exit


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.registry = Registry(self.store, settings.cache_bytes)
        self.versions = Versions(self.store, self.registry, settings)
        self.jobs = JobManager(self.versions, settings)
        self._why_not_ready: str | None = "the catalogue has not been read yet"
        self._closing = threading.Event()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self.store.close)
            try:
                self._sync()
            except UnavailableError:
                # A database server may come up later; a local folder that fails will stay so.
                if not self.settings.database_url:
                    raise
            stack.callback(self.jobs.stop)
            self.jobs.start()
            for work, seconds in (self._sync, SYNC_SECONDS), (self.jobs.sweep, SWEEP_SECONDS):
                thread = threading.Thread(target=self._repeat, args=(work, seconds), daemon=True)
                thread.start()
                stack.callback(thread.join, JOIN_SECONDS)
            stack.callback(self._closing.set)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def check_ready(self) -> None:
        """Ready from the first reading of the catalogue on: loaded models score in an outage."""
        if self._why_not_ready:
            raise UnavailableError(f"Not ready: {self._why_not_ready}.")

    def _sync(self) -> None:
        if self._why_not_ready:
            try:
                recover(self.store)
            except UnavailableError as error:
                self._why_not_ready = str(error)
                raise
        self.registry.sync()
        self._why_not_ready = None

    def _repeat(self, work: Callable[[], None], seconds: float) -> None:
        """Do `work` until closing. An outage is logged once, however long it lasts."""
        failing = False
        while not self._closing.is_set():
            try:
                work()
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning(str(error), exc_info=True)
                failing = True
            self._closing.wait(seconds)


def work() -> None:
    """`gmm worker`: run jobs and serve nothing, until SIGTERM or Ctrl-C."""
    settings = Settings()
    logs.configure(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Replicas that only score set GMM_TRAINERS=0, often in an environment shared with workers.
    with Service(settings.model_copy(update={"trainers": settings.trainers or 1})):
        logger.info("waiting for jobs")
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
