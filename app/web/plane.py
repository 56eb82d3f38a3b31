"""The data plane under every transport: it finds the model, admits the work and runs it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from anyio import to_thread
from starlette.requests import ClientDisconnect, Request

from app import costs, tables
from app.settings import MIB, Settings
from app.store.registry import LoadedModel, Registry
from app.usecases.options import ScoreOptions
from app.usecases.scoring import Columns, Scoring
from app.web.batcher import MOST_ROWS, Batcher
from app.web.body import RequestBody, receive
from app.web.budget import Budget, InlineMeter, Outgrown, ThreadWork
from app.web.fair_pool import FairPool

T = TypeVar("T")
ScoreCall = tuple[tables.Batch, ScoreOptions, Callable[[Columns], T]]  # and how to write the answer
Read = Callable[[LoadedModel, RequestBody], ScoreCall[T]]

_INLINE_BODY_BYTES = MIB  # a reader may scan a body once before it knows what to spend


class DataPlane:
    """Work may be started more than once, so it must change nothing before its last `spend`."""

    def __init__(
        self, settings: Settings, registry: Registry, budget: Budget, scoring: Scoring
    ) -> None:
        self._registry, self._budget = registry, budget
        self._scoring, self._batcher = scoring, Batcher()
        most = min(settings.max_batch_bytes, settings.max_body_bytes)
        self.batch_limits = replace(settings.limits, max_bytes=most)

    async def model(self, ref: str) -> LoadedModel:
        return self._registry.peek(ref) or await to_thread.run_sync(self._registry.load, ref)

    async def answer(
        self, request: Request, ref: str, work: Callable[[LoadedModel, RequestBody], T]
    ) -> T:
        """Receive a batch, and have `work` answer it with the model that `ref` names."""
        body = await receive(request, self.batch_limits)
        model = await self.model(ref)
        return await self.run(request, model.name, partial(work, model, body))

    async def score(self, request: Request, ref: str, read: Read[T]) -> T:
        """As `answer`, for a score. It begins on the event loop, so each step must `spend`."""
        body = await receive(request, self.batch_limits)
        model = await self.model(ref)

        def alone() -> T:
            return self._scoring.answer(model, *read(model, body))

        if len(body.data) <= _INLINE_BODY_BYTES:
            token = costs.meter.set(InlineMeter(self._budget).charge)
            try:
                # Beside large requests a turn of the loop is slow, so then none is given away.
                if self._budget.free < self._budget.capacity:
                    return alone()
                return await self._in_step(model, body, read)
            except Outgrown:
                pass
            finally:
                costs.meter.reset(token)
        return await self.run(request, model.name, alone)

    async def _in_step(self, model: LoadedModel, body: RequestBody, read: Read[T]) -> T:
        """Concurrent requests pass each stage together, while its code is in the cache."""
        await asyncio.sleep(0)
        (batch, options, write), scores = read(model, body), None
        if len(batch.points) <= MOST_ROWS:
            self._scoring.charge(model, batch.points)
            scores = await self._batcher.score(model, batch.points, options.false_alarm_rate)
        answer = self._scoring.answer(model, batch, options, write, scores)
        await asyncio.sleep(0)
        return answer

    async def run(self, request: Request, model_name: str, work: Callable[[], T]) -> T:
        """Do `work` in a thread, within the budget, for as long as the caller stays.

        The request's body must have been read.
        """
        address = request.client and request.client.host
        caller = model_name, address, request.headers.get("authorization")
        task = ThreadWork(self._budget, work)

        def attempt(pool: FairPool, large: bool) -> Awaitable[T]:
            return asyncio.wrap_future(pool.submit(caller, partial(task.run, large=large)))

        try:
            with suppress(Outgrown):
                return await while_connected(request, attempt(self._budget.medium_pool, False))
            return await while_connected(request, attempt(self._budget.large_pool, True))
        finally:
            task.abandoned = True


async def while_connected(request: Request, awaited: Awaitable[T]) -> T:
    """Wait for a result, but cancel it if the caller leaves. The body must have been read."""
    result: asyncio.Future[Any] = asyncio.ensure_future(awaited)
    leaving = asyncio.create_task(_disconnected(request))
    try:
        await asyncio.wait([result, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientDisconnect
        return cast(T, result.result())
    finally:
        leaving.cancel()
        result.cancel()
        del result, awaited  # or an error's traceback would close a cycle around the body


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
