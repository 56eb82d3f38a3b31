"""The list of models, a version's page and its plots."""

from typing import Annotated, get_args

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form
from starlette.requests import Request
from starlette.responses import Response

from app.store.names import LIVE
from app.usecases.orders import TrainOptions
from app.web.context import Current
from app.web.pages.outline import Outline, PlotKind
from app.web.pages.render import HEADERS, PageRoute, page, redirect
from app.web.parameters import After
from gmm.options import CovarianceType

router = APIRouter(route_class=PageRoute)

# Matplotlib's settings are global, so one plot is drawn at a time.
_easel = CapacityLimiter(1)
_PLOT_HEADERS = HEADERS | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "Cache-Control": "private, max-age=3600",  # a version never changes
}


@router.get("/")
def list_models(request: Request, context: Current, after: After = None) -> Response:
    return page(
        request,
        "models.html",
        models=context.service.versions.list_models(after),
        defaults=TrainOptions(),
        structures=[*get_args(CovarianceType), "auto"],
    )


@router.get("/models/{ref}")
def show_model(
    request: Request, ref: str, context: Current, x: int | None = None, y: int | None = None
) -> Response:
    model = context.service.versions.get(ref)
    outline = Outline(context.service.registry.load(f"{model.name}@{model.version}").detector)
    return page(request, "model.html", model=model, outline=outline, pair=outline.pair(x, y))


@router.get("/models/{name}/versions")
def list_versions(request: Request, name: str, context: Current, after: After = None) -> Response:
    versions = context.service.versions
    found, history = versions.list_versions(name, after), versions.history(name, limit=20)
    return page(request, "versions.html", name=name, versions=found, history=history)


@router.post("/models/{name}/promote")
def promote(
    request: Request, name: str, version: Annotated[int, Form()], context: Current
) -> Response:
    context.service.versions.set_alias(name, LIVE, version)
    return redirect(request, f"/models/{name}/versions")


@router.get("/models/{name}/versions/{version}/{kind}.svg")
async def plot(
    name: str,
    version: int,
    kind: PlotKind,
    context: Current,
    x: int | None = None,
    y: int | None = None,
) -> Response:
    """`x` and `y` are the positions of features."""
    outline = Outline((await context.model(f"{name}@{version}")).detector)

    def draw() -> bytes:
        from app.web.pages import plots  # Matplotlib would slow every worker's start

        return plots.draw(outline, kind, x, y)

    svg = await to_thread.run_sync(draw, limiter=_easel)
    return Response(svg, headers=_PLOT_HEADERS, media_type="image/svg+xml")
