"""Pages for people, rendered by the server over the same use cases as the REST routes."""

from fastapi import APIRouter

from app.web.pages import assets, jobs, models, scoring

router = APIRouter(include_in_schema=False)
for part in (models, scoring, jobs, assets):
    router.include_router(part.router)
