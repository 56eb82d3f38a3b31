"""The list of models, a version's page and its plots."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from app.store.registry import LoadedModel
from app.usecases.formatting import effects
from app.usecases.inputs import to_text
from app.web.context import Context, Current
from app.web.pages.forms import FormState
from app.web.pages.presenter import PlotKind, Presenter
from app.web.pages.render import page, svg
from app.web.parameters import After

router = APIRouter()


@router.get("/")
def list_models(request: Request, context: Current, after: After = None) -> Response:
    models = context.service.versions.list_models(after)
    return page(request, "models.html", models=models, form=FormState())


@router.get("/models/{ref}")
def show_model(
    request: Request,
    ref: str,
    context: Current,
    x: int | None = None,
    y: int | None = None,
    entity: str = "",
) -> Response:
    model = context.service.versions.get(ref)
    loaded = context.service.registry.load(f"{model.name}@{model.version}")
    presenter = Presenter(loaded.detector, entity)
    return page(
        request,
        "model.html",
        model=model,
        state=context.service.registry.model(model.name),
        cache_key=_cache_key(context, loaded),
        presenter=presenter,
        pair=presenter.pair(x, y),
        same_axes=x is not None and x == y,
        entity=entity,
        effects=effects(model.baseline),
        blank=FormState(),
        retraining=_same_options(loaded),
    )


@router.get("/models/{name}/versions/{version}/{kind}.svg")
async def plot(
    name: str,
    version: int,
    kind: PlotKind,
    context: Current,
    x: int | None = None,
    y: int | None = None,
    entity: str = "",
    key: str = "",
) -> Response:
    """`x` and `y` are the positions of features; for a cycle, `x` is its own."""
    loaded = await context.plane.model(f"{name}@{version}")

    def draw() -> bytes:
        from app.web.pages import plots

        return plots.to_svg(plots.of_model(Presenter(loaded.detector, entity), kind, x, y))

    response = await svg(draw)
    if key == _cache_key(context, loaded):
        response.headers["Cache-Control"] = "private, max-age=3600"
    return response


def _cache_key(context: Context, loaded: LoadedModel) -> str:
    """The key under which a browser keeps a plot. In a new store, name@1 is another model."""
    return f"{context.service.registry.model(loaded.name).versions.get(loaded.version, 0):x}"


def _same_options(loaded: LoadedModel) -> FormState:
    options = loaded.detector.options.model_dump(mode="json", exclude_defaults=True)
    options |= loaded.origin.table_options | {"name": loaded.name}
    return FormState(typed={name: to_text(value) for name, value in options.items()})
