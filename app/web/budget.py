"""A worker's memory and threads, divided among requests by what their work says it costs.

As work spends (`app.costs`), it moves up through three sizes: inline on the event loop, medium in
one of a few threads, and large, of which one runs at a time. Each size has its own part of the
memory, so no work waits for memory while it holds some that another needs, and small passes large.
"""

import threading
import time
import traceback
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from app import costs
from app.errors import BusyError, TooLargeError
from app.settings import MIB, Settings
from app.web.fair_pool import FairPool
from gmm import threads

T = TypeVar("T")

UNCOUNTED_BYTES = 64 * 1024  # of each request: the cap on their number bounds the sum
_MEDIUM_THREADS = 3  # each competes with the event loop for the GIL
_MEMORY_WAIT_SECONDS = 5  # for that of answers which their callers are still reading


class Allowance(NamedTuple):
    nbytes: int
    seconds: float


_INLINE = Allowance(16 * MIB, 0.005)  # as long as other requests may be kept waiting


class Outgrown(BaseException):
    """The work must start again as a larger size. No `except Exception` in it may catch this."""


class Abandoned(BaseException):
    """Nobody waits for the work any more."""


class Budget:
    def __init__(self, settings: Settings) -> None:
        capacity = settings.request_memory_bytes
        self._largest_body = capacity // 4
        self._body_bytes = min(settings.max_buffered_bytes, self._largest_body)
        self.medium = Allowance(capacity // 8 // _MEDIUM_THREADS, 1.0)
        self.large = Allowance(capacity * 5 // 8, settings.max_batch_seconds)
        self.medium_pool, self.large_pool = FairPool(_MEDIUM_THREADS), FairPool(1)
        self.free = self.capacity = capacity
        self._bodies = 0
        self._lock = threading.Lock()

    def take(self, nbytes: int, *, anyway: bool = False) -> bool:
        with self._lock:
            if taken := anyway or nbytes <= self.free:
                self.free -= nbytes
        return taken

    def give(self, nbytes: int) -> None:
        self.take(-nbytes, anyway=True)

    def take_for_body(self, nbytes: int, held: int, declared: int) -> bool:
        """Make room for more of a body, unless its whole would not fit beside the others."""
        others, whole = self._bodies - held, max(declared, held + nbytes)
        if whole > self._largest_body:
            raise TooLargeError(
                f"The body is larger than the {self._largest_body // MIB:,} MiB of memory "
                "that one may take (GMM_MEMORY_BYTES). Split the batch."
            )
        fits = not others or others + whole <= self._body_bytes
        if taken := fits and self.take(nbytes):
            self._bodies += nbytes
        return taken

    def give_body(self, nbytes: int) -> None:
        self._bodies -= nbytes
        self.give(nbytes)


class InlineMeter:
    """Counts what work on the event loop spends."""

    __slots__ = ("nbytes", "seconds")

    def __init__(self, budget: Budget) -> None:
        self.nbytes, self.seconds = _INLINE
        if budget.free < self.nbytes:
            self.nbytes = UNCOUNTED_BYTES

    def charge(self, nbytes: int, seconds: float) -> None:
        self.nbytes -= nbytes
        self.seconds -= seconds
        if self.nbytes < 0 or self.seconds < 0:
            raise Outgrown


class ThreadWork(Generic[T]):
    """Medium or large work. It stops at its next step once `abandoned` is set."""

    def __init__(self, budget: Budget, work: Callable[[], T]) -> None:
        self.abandoned = False
        self._budget, self._work = budget, work

    def run(self, *, large: bool) -> T:
        self._nbytes, self._seconds, self._is_large = 0, 0.0, large
        costs.meter.set(self._charge)
        threads.between_blocks.set(self._check_wanted)
        try:
            return self._work()
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # whose variables hold the memory
            raise
        finally:
            self._budget.give(self._nbytes)
            if self._is_large and not large:
                self._budget.large_pool.turns.release()

    def _charge(self, nbytes: int, seconds: float) -> None:
        self._seconds += seconds
        total, budget = self._nbytes + nbytes, self._budget
        if total > budget.large.nbytes:
            raise TooLargeError(
                f"This request needs more than the {budget.large.nbytes // MIB:,} MiB of memory "
                "that one may take (GMM_MEMORY_BYTES). Split the batch, or use a binary format."
            )
        if self._seconds > budget.large.seconds:
            raise TooLargeError(
                f"This request needs more than the {budget.large.seconds:g} CPU-seconds "
                "that one may take (GMM_MAX_BATCH_SECONDS). Split the batch."
            )
        outgrown = total > budget.medium.nbytes or self._seconds > budget.medium.seconds
        if outgrown and not self._is_large:
            if not budget.large_pool.borrow_turn():  # which saves starting again
                raise Outgrown
            self._is_large = True
        deadline = time.monotonic() + _MEMORY_WAIT_SECONDS
        self._check_wanted()
        while not budget.take(nbytes):
            if time.monotonic() > deadline:
                raise BusyError("The memory is taken by other requests. Try again shortly.")
            time.sleep(0.02)
        self._nbytes = total

    def _check_wanted(self) -> None:
        if self.abandoned:
            raise Abandoned
