"""Make room in a detector for categorical levels and entities that training did not see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gmm.data.schema import Schema
from gmm.detection.roles import plain
from gmm.detection.scorer import Scorer
from gmm.detection.summaries import Summary
from gmm.errors import DataError
from gmm.model.mixture import Mixture

S = TypeVar("S", bound=Scorer)


def widened(old: S, schema: Schema) -> S:
    """The detector with the further levels of `schema`, each as likely as an unseen one was."""
    known, baseline, views = old.schema, old.baseline, old.views
    starts = {f: levels[: len(known.levels.get(f, ()))] for f, levels in schema.levels.items()}
    if (schema.features, starts) != (known.features, known.levels):
        raise DataError("a batch's schema may only add levels after the model's own")
    if schema.levels == known.levels:
        return old
    schema, counts = replace(known, levels=schema.levels), baseline.entity_rows
    features = plain(schema, baseline.width)
    if counts is not None:
        counts = np.pad(counts, (0, len(schema.levels[schema.features[-1]]) - len(counts)))
    transforms = replace(baseline.transforms, schema=features)
    ensembles = [
        replace(each, members=[_mixture(member, features) for member in each.members])
        for each in views.ensembles
    ]
    return replace(
        old,
        baseline=replace(baseline, schema=schema, transforms=transforms, entity_rows=counts),
        views=replace(views, mixture=_mixture(old.mixture, features), ensembles=ensembles),
        summaries=_summaries(old.summaries, known, features),
        residuals=_summaries(old.residuals, known, features),
    )


def _mixture(mixture: Mixture, schema: Schema) -> Mixture:
    tables = {}
    for j, table in mixture.categories.items():
        table = table[:, np.arange(schema.n_levels[j] + 1).clip(max=table.shape[1] - 1)]
        tables[j] = table / table.sum(axis=1, keepdims=True)
    wider = Mixture.assemble(
        mixture.weights, mixture.means, mixture.blocks, mixture.structure, tables
    )
    return wider.reordered(np.arange(wider.n_components), schema)


def _summaries(old: Sequence[Summary], known: Schema, schema: Schema) -> list[Summary]:
    """The code of an unseen level moves past the new ones."""
    summaries = list(old)
    for j, size in schema.n_levels.items():
        codes = [size if code >= known.n_levels[j] else code for code in old[j].values]
        summaries[j] = replace(old[j], values=codes)
    return summaries
