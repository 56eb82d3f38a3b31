"""A thread pool that serves its callers in turn, however much each has queued."""

import contextvars
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from app.errors import BusyError

T = TypeVar("T")

MAX_WAITING = 128  # beyond which only a caller with nothing waiting is let in


class FairPool:
    def __init__(self, n_threads: int) -> None:
        self.turns = threading.Semaphore(n_threads)
        self._threads = ThreadPoolExecutor(n_threads, thread_name_prefix="batch")
        self._queues: dict[Hashable, dict[Future[Any], Callable[[], Any]]] = {}  # next one first
        self._lock = threading.Lock()

    def borrow_turn(self) -> bool:
        """Take a free turn for work in another thread, which must then release `turns`."""
        return not self._queues and self.turns.acquire(blocking=False)

    def submit(self, caller: Hashable, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        context = contextvars.copy_context()
        with self._lock:
            if caller in self._queues and sum(map(len, self._queues.values())) >= MAX_WAITING:
                raise BusyError("Too many batches are waiting. Try again shortly.")
            self._queues.setdefault(caller, {})[future] = lambda: context.run(work)
        future.add_done_callback(lambda done: self._withdraw(caller, done))
        self._threads.submit(self._run_next)
        return future

    def _withdraw(self, caller: Hashable, future: Future[Any]) -> None:
        """Work that was cancelled lets go of its place and its body at once."""
        with self._lock:
            if self._queues.get(caller, {}).pop(future, None) and not self._queues[caller]:
                del self._queues[caller]

    def _run_next(self) -> None:
        with self.turns:
            with self._lock:
                if not self._queues:
                    return
                caller = next(iter(self._queues))
                future = next(iter(self._queues[caller]))
                work = self._queues[caller].pop(future)
                self._send_to_back(caller)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
                    del future, work  # or the traceback would close a cycle around the body
            with self._lock:
                self._send_to_back(caller)  # behind those who came meanwhile

    def _send_to_back(self, caller: Hashable) -> None:
        if queue := self._queues.pop(caller, None):
            self._queues[caller] = queue
