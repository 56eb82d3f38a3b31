"""A Dask cluster as a job's executor. Its workers need this package, and access to the files."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from distributed import Client, KilledWorker

from app.errors import UnavailableError
from app.sources.chunks import Chunk
from app.sources.executor import Executor, R, Read, T
from gmm.data.cluster import Distributed
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.errors import DataError

PATIENCE_SECONDS = 30  # for the scheduler, and then for a first worker
CHUNKS_A_SHARD = 8  # fewer tasks spare the scheduler; smaller ones are easier to spill and redo


class Cluster(Executor):
    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        futures = self._client.map(_attempt, items, work=work, pure=False)
        self._check(futures)
        return list(self._client.gather(futures))

    def keep(self, read: Read, chunks: Sequence[Chunk], schema: Schema) -> Partitioned:
        """Each thread gets an equal part, since every pass waits for the last of them."""
        threads = [worker for worker, n in self._client.nthreads().items() for _ in range(n)]
        threads = threads or [None]
        rounds = math.ceil(len(chunks) / (CHUNKS_A_SHARD * len(threads)))
        runs = np.array_split(np.array(chunks), min(rounds * len(threads), len(chunks)))
        submit = partial(self._client.submit, _attempt, work=partial(_read, read), pure=False)
        shards = [
            submit(list(run), workers=worker, allow_other_workers=True)
            for run, worker in zip(runs, cycle(threads))
        ]
        self._check(shards)
        return Distributed.of(self._client, shards, schema)

    def _check(self, attempts: list[Any]) -> None:
        for future in self._client.map(_fault, attempts, pure=False):
            if fault := future.result():
                raise fault


@contextmanager
def connect(scheduler: str) -> Iterator[Executor]:
    """The workers drop a job's rows when its client leaves or dies."""
    client: Any = Client
    try:
        with client(scheduler, timeout=PATIENCE_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
            yield Cluster(client)
    except (OSError, KilledWorker, CancelledError) as error:
        raise UnavailableError(
            "the Dask cluster cannot be reached, has no workers, or keeps losing them "
            "(GMM_DASK_SCHEDULER)"
        ) from error


def _attempt(item: T, work: Callable[[T], R]) -> R | DataError:
    """A fault is returned, since a worker logs what is raised, and a fault may quote a cell."""
    try:
        return work(item)
    except DataError as error:
        return error


def _fault(outcome: object) -> DataError | None:
    return outcome if isinstance(outcome, DataError) else None


def _read(read: Read, chunks: list[Chunk]) -> list[Rows]:
    return [rows for chunk in chunks for rows in read(chunk)]
