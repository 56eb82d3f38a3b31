"""The files that pages load."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app.web.pages.render import HEADERS, templates

router = APIRouter()

_TYPES = {"style.css": "text/css", "icon.svg": "image/svg+xml", "progress.js": "text/javascript"}


def asset(request: Request) -> Response:
    name = request.scope["route_path"].removeprefix("/")
    return Response(templates.get_template(name).render(), headers=HEADERS, media_type=_TYPES[name])


for name in _TYPES:
    router.add_api_route(f"/{name}", asset)
