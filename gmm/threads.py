"""Run fixed blocks of rows on a thread pool."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from gmm.errors import OptionError
from gmm.kernels.layout import TILE

T = TypeVar("T")

_BLOCK_WORK = 2**25  # multiply-adds, a millisecond or two: enough to hide the hand-over
_chosen: int | None = None
_serial = ContextVar("serial", default=False)

between_blocks: ContextVar[Callable[[], None]] = ContextVar("between_blocks", default=lambda: None)
"""Called on the caller's thread before each block of a long loop. It may raise to abandon it."""


def set_threads(count: int | None) -> None:
    """Set this process's compute threads. None means `GMM_THREADS`, or else the CPU quota."""
    global _chosen
    if count is not None and count < 1:
        raise OptionError(f"the number of threads must be at least 1, not {count}")
    _chosen = count


@contextmanager
def serial() -> Iterator[None]:
    """Inside, this thread does its own work: for callers that have a pool of their own."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@functools.cache
def _default_count() -> int:
    return int(os.environ.get("GMM_THREADS") or joblib.cpu_count())


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(count, thread_name_prefix="gmm")


_blas = functools.cache(ThreadpoolController)


def serial_blas() -> AbstractContextManager[Any]:
    """BLAS threads only slow our small products down, and change their rounding."""
    limit: AbstractContextManager[Any] = _blas().limit(limits=1, user_api="blas")
    return limit


def work_per_row(k: int, d: int, diagonal: bool) -> int:
    """About how many multiply-adds a pass spends on a row."""
    return k * (40 + d * (4 if diagonal else d))


def block_size(work: int) -> int:
    """Rows a block, for `work` a row. The thread count has no say, so it cannot change a sum."""
    return TILE * max(4, _BLOCK_WORK // (work * TILE))


def blocks(n_rows: int, size: int) -> Iterator[slice]:
    for start in range(0, n_rows, size):
        between_blocks.get()()
        yield slice(start, start + size)


def map_blocks(work: Callable[[slice], T], n_rows: int, size: int) -> Iterator[T]:
    """Yield `work(block)` for each block in order, holding only a few results at a time."""
    count = _chosen or _default_count()
    if count == 1 or n_rows <= size or _serial.get():
        yield from map(work, blocks(max(n_rows, 1), size))
        return
    pending: deque[Future[T]] = deque()
    try:
        for block in blocks(n_rows, size):
            pending.append(_pool(count, os.getpid()).submit(work, block))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for abandoned in pending:
            abandoned.cancel()
