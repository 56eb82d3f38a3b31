"""The files that pages load."""

from fastapi import APIRouter
from starlette.responses import Response

from app.web.pages.render import HEADERS, templates

router = APIRouter()


@router.get("/style.css")
def stylesheet() -> Response:
    return _asset("style.css", "text/css")


@router.get("/icon.svg")
def icon() -> Response:
    return _asset("icon.svg", "image/svg+xml")


@router.get("/progress.js")
def script() -> Response:
    return _asset("progress.js", "text/javascript")


def _asset(name: str, media_type: str) -> Response:
    return Response(templates.get_template(name).render(), headers=HEADERS, media_type=media_type)
