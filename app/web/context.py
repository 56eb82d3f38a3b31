"""What a route needs of the running service."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread
from fastapi import Depends
from starlette.requests import Request

from app.errors import BusyError
from app.metrics import Metrics
from app.service import Service
from app.settings import Settings
from app.store.registry import Loaded
from app.usecases.analysis import Analyst
from app.usecases.scoring import Scorer

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Batches take many times their body's size while they run, so only a few run at once.
_RUNNING_BATCHES = 4
_WAITING_BATCHES = 128


class Context:
    def __init__(self, settings: Settings, service: Service, metrics: Metrics) -> None:
        self.settings = settings
        self.service = service
        self.metrics = metrics
        self.scorer = Scorer(settings, metrics)
        self.analyst = Analyst(settings)
        self.batch_limits = replace(
            settings.limits, max_bytes=min(settings.max_batch_bytes, settings.max_body_bytes)
        )
        self.document_limits = replace(settings.limits, max_bytes=64 * 1024)
        self._batches = CapacityLimiter(_RUNNING_BATCHES)

    async def model(self, ref: str) -> Loaded:
        registry = self.service.registry
        return registry.peek(ref) or await to_thread.run_sync(registry.load, ref)

    async def compute(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Do `work` in a thread, so that the event loop stays free for small requests."""
        if self._batches.statistics().tasks_waiting >= _WAITING_BATCHES:
            raise BusyError("Too many large batches are waiting. Try again shortly.")
        return await to_thread.run_sync(work, *arguments, limiter=self._batches)


async def _context(request: Request) -> Context:
    context: Context = request.scope["state"]["context"]
    return context


Current = Annotated[Context, Depends(_context)]
