"""Pages for people, rendered by the server over the same use cases as the REST routes."""

from fastapi import APIRouter

from app.web.pages import assets, evaluation, jobs, models, scoring, training, versions
from app.web.pages.errors import answer

__all__ = ["answer", "router"]

router = APIRouter(include_in_schema=False)
for part in (models, versions, training, scoring, evaluation, jobs, assets):
    router.include_router(part.router)
