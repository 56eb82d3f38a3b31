"""A detector as plain values that JSON can hold, and the migration of older ones."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from gmm.data.schema import Schema
from gmm.detection.baseline.terms import Baseline, Number, Term
from gmm.detection.baseline.transforms import Transform, Transforms
from gmm.detection.calibration import Calibration, Curve
from gmm.detection.ensembles import Ensemble
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Report, Value
from gmm.detection.roles import plain
from gmm.detection.scorer import Scorer
from gmm.detection.stored import StoredArray
from gmm.detection.summaries import Share, Summary
from gmm.detection.views import WEIGHTS, Views, find_sides
from gmm.errors import GMMError
from gmm.model.mixture import Mixture
from gmm.options import Start

S = TypeVar("S", bound=Scorer)


class _Member(Value):
    weights: StoredArray
    means: StoredArray
    blocks: StoredArray
    categories: dict[int, StoredArray]


class _Ensemble(Value):
    members: list[_Member]
    blur: StoredArray
    least_weight: Share


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[2]
    features: list[str]
    levels: dict[str, list[str]]  # of the entity column too
    times: dict[str, str] = {}
    entity: str | None = None
    day_first: bool | None = None
    na_values: list[str] = []
    transforms: dict[str, Transform]
    terms: list[Term] = []
    centres: list[Number] = []
    entity_rows: StoredArray | None = None
    span: tuple[Number, Number] | None = None
    mixture: Start
    ensembles: list[_Ensemble] = []
    limits: list[tuple[float | None, float | None]] = []
    curves: list[Curve] = []
    calibration: Calibration
    pool_calibration: Calibration | None = None
    summaries: list[Summary]
    residuals: list[Summary] | None = None  # where they differ from the summaries
    bursts: list[list[float | None]] = []
    options: DetectorOptions
    report: Report


def to_dict(scorer: Scorer) -> dict[str, Any]:
    baseline, views, schema = scorer.baseline, scorer.views, scorer.schema
    ensembles = [
        _Ensemble(
            members=[_Member.model_validate(x, from_attributes=True) for x in each.members],
            blur=each.blur,
            least_weight=each.least_weight,
        )
        for each in views.ensembles
    ]
    document = _Document(
        format=2,
        features=list(scorer.features),
        levels={name: list(levels) for name, levels in schema.levels.items()},
        times=dict(schema.times),
        entity=None if baseline.entity is None else schema.features[baseline.entity],
        day_first=schema.day_first,
        na_values=list(schema.na_values),
        transforms=dict(baseline.transforms.by_feature),
        terms=list(baseline.terms),
        centres=baseline.centres.tolist(),
        entity_rows=baseline.entity_rows,
        span=baseline.span,
        mixture=Start.model_validate(scorer.mixture.to_dict()),
        ensembles=ensembles,
        limits=_with_nulls(views.limits.T),
        curves=list(views.curves),
        calibration=scorer.calibration,
        pool_calibration=scorer.pool_calibration,
        summaries=list(scorer.summaries),
        residuals=None if scorer.residuals == scorer.summaries else list(scorer.residuals),
        bursts=_with_nulls(scorer.bursts),
        options=scorer.options,
        report=scorer.report,
    )
    return document.model_dump(mode="json")


def from_dict(kind: type[S], values: Mapping[str, Any]) -> S:
    try:
        stored = _Document.model_validate(_migrated(values))
        return _built(kind, stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the document"
        raise GMMError(f"not a usable model: {where}: {fault['msg']}") from None
    except GMMError as error:
        raise GMMError(f"not a usable model: {error}") from None


def _migrated(values: Any) -> Any:
    """Format 1 has no mark. It flags by density, and has no context and no point masses."""
    if not isinstance(values, Mapping) or "format" in values:
        return values
    try:
        report, rows_per_unit = values["report"], values["calibration"]["rows_per_unit"]
        summaries = [
            {
                **{name: each[name] for name in ("missing", "values", "cumulative")},
                "atoms": [float(len(each["values"]) == 1)] * len(each["values"]),
                "rows_per_unit": rows_per_unit,
            }
            for each in values["summaries"]
        ]
        rejected = report["set_aside"]["n_rejected"]
        report = {
            **report,
            "contamination": rejected / (rejected + report["n_rows"]),
            "empty_share": 0,
        }
        options = {**values["options"], "flag_by": "density"}
    except (KeyError, TypeError, ArithmeticError):
        raise GMMError("it lacks a format, and is not of format 1 either") from None
    return {**values, "format": 2, "summaries": summaries, "report": report, "options": options}


def _built(kind: type[S], stored: _Document) -> S:
    width, entity = len(stored.features), [stored.entity] if stored.entity else []
    schema = Schema(
        (*stored.features, *stored.times, *entity),
        {name: tuple(levels) for name, levels in stored.levels.items()},
        stored.times,
        day_first=stored.day_first,
        na_values=tuple(stored.na_values),
    )
    features = plain(schema, width)
    mixture = Mixture(**dict(stored.mixture), schema=features)
    residuals = stored.residuals or stored.summaries
    n_entities = [len(schema.levels.get(name, ())) for name in entity]
    checks = {
        "a transform names no numeric feature": {*stored.transforms}
        <= {*features.features} - {*features.levels},
        "there must be one floor and one blur for each numeric feature": {
            (len(stored.report.floor),),
            *(each.blur.shape for each in stored.ensembles),
        }
        == {mixture.numeric.shape},
        "there must be one summary for each feature": len(stored.summaries)
        == len(residuals)
        == width,
        "a burst must be a row": all(len(row) == width for row in stored.bursts),
        "the views are incomplete": (len(stored.ensembles), len(stored.curves), len(stored.limits))
        in ((0, 0, 0), (2, len(WEIGHTS), width))
        and all(len({x.blocks.ndim for x in each.members}) == 1 for each in stored.ensembles),
        "the time is incomplete": len(stored.times) == 1 if stored.span else len(stored.times) <= 1,
        "the entities are incomplete": getattr(stored.entity_rows, "shape", ()) == tuple(n_entities)
        and (stored.entity_rows is None or stored.entity_rows.size > 0)
        and (stored.pool_calibration is None) == (stored.entity_rows is None) == (not entity),
    }
    if faults := [fault for fault, holds in checks.items() if not holds]:
        raise GMMError(faults[0])
    ensembles = [
        Ensemble([_mixture(x, features) for x in each.members], each.blur, each.least_weight)
        for each in stored.ensembles
    ]
    limits = np.array(stored.limits, np.float64).reshape(-1, 2)
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits).T
    baseline = Baseline(
        schema,
        Transforms(features, stored.transforms),
        stored.terms,
        np.array(stored.centres),
        stored.entity_rows,
        stored.span,
    )
    sides = find_sides(features, stored.options.direction)
    return kind(
        baseline,
        Views(mixture, sides, ensembles, limits, stored.curves),
        stored.calibration,
        stored.pool_calibration,
        stored.summaries,
        residuals,
        np.array(stored.bursts, np.float64).reshape(-1, width),
        stored.report,
        stored.options,
    )


def _mixture(member: _Member, schema: Schema) -> Mixture:
    structure = "full" if member.blocks.ndim == 3 else "diag"
    return Mixture(
        member.weights, member.means, member.blocks, structure, member.categories, schema
    )


def _with_nulls(values: StoredArray) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
