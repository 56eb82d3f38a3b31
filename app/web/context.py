"""What a route needs of the running service."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends
from starlette.requests import Request

from app.service import Service
from app.settings import Settings
from app.telemetry.metrics import Metrics
from app.usecases.analysis import Analyzer
from app.usecases.scoring import Scoring
from app.web.budget import UNCOUNTED_BYTES, Budget
from app.web.plane import DataPlane


class Context:
    def __init__(
        self, settings: Settings, service: Service, metrics: Metrics, budget: Budget
    ) -> None:
        self.settings = settings
        self.service = service
        self.metrics = metrics
        self.scoring = Scoring(settings, metrics)
        self.plane = DataPlane(settings, service.registry, budget, self.scoring)
        self.analyzer = Analyzer(settings)
        self.document_limits = replace(settings.limits, max_bytes=UNCOUNTED_BYTES)


async def _context(request: Request) -> Context:
    context: Context = request.scope["state"]["context"]
    return context


Current = Annotated[Context, Depends(_context)]
