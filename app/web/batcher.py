"""Dynamic batching: the small requests of one turn of the event loop are scored in one call.

No request waits for another to arrive, and a row's scores do not depend on its neighbours.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

import numpy as np

from app.store.registry import LoadedModel
from app.usecases.scoring import Columns
from gmm.arrays import Floats

MOST_ROWS = 32  # of one request; with more, the call is no longer most of the cost

_Waiting = list[tuple[Floats, "asyncio.Future[Columns | None]"]]


class Batcher:
    def __init__(self) -> None:
        self._waiting: dict[tuple[LoadedModel, float | None], _Waiting] = defaultdict(list)

    def score(
        self, model: LoadedModel, points: Floats, rate: float | None
    ) -> "asyncio.Future[Columns | None]":
        """The scores of `points`; or None, if the request is to be scored alone."""
        loop = asyncio.get_running_loop()
        if not (waiting := self._waiting[model, rate]):
            loop.call_soon(self._flush, model, rate)
        waiting.append((points, future := loop.create_future()))
        return future

    def _flush(self, model: LoadedModel, rate: float | None) -> None:
        waiting, scores, start = self._waiting.pop((model, rate)), {}, 0
        with suppress(Exception):  # alone, a request that is at fault gets its own error
            scores = model.detector.score(np.concatenate([x for x, _ in waiting]), rate)._asdict()
        for points, future in waiting:
            own = slice(start, start := start + len(points))
            if not future.cancelled():
                future.set_result({name: values[own] for name, values in scores.items()} or None)
