"""Make room in a detector for categorical levels that training did not see."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gmm.data import frames
from gmm.data.schema import Schema, level_codes
from gmm.errors import DataError
from gmm.model.mixture import Mixture

if TYPE_CHECKING:
    from gmm.detector import Detector


def with_levels_in(schema: Schema, X: Any) -> Schema:
    """`schema`, followed by the other levels that a DataFrame holds."""
    if not schema.levels or (columns := frames.columns(X, schema.features)) is None:
        return schema
    given, levels = list(columns.values()), {}
    for feature, position in zip(schema.features, schema.locate(columns), strict=True):
        if (known := schema.levels.get(feature)) is not None:
            texts = {text for text in frames.texts(given[position]) if text is not None}
            new = (text for text, code in level_codes(texts, known).items() if code == len(known))
            levels[feature] = (*known, *sorted(new))
    return Schema(schema.features, levels)


def widened(detector: "Detector", schema: Schema) -> "Detector":
    """The detector with the further levels of `schema`, each as likely as an unseen one was."""
    old, mixture = detector.schema, detector.mixture
    if schema == old:
        return detector
    starts = {f: levels[: len(old.levels.get(f, ()))] for f, levels in schema.levels.items()}
    if Schema(schema.features, starts) != old:
        raise DataError("a batch's schema may only add levels after the model's own")
    tables, summaries = {}, list(detector.summaries)
    for j, table in mixture.categories.items():
        known, size = old.n_levels[j], schema.n_levels[j]
        table = table[:, np.arange(size + 1).clip(max=known)]
        tables[j] = table / table.sum(axis=1, keepdims=True)
        codes = [code + (size - known) * (code >= known) for code in summaries[j].values]
        summaries[j] = replace(summaries[j], values=codes)
    parameters = (mixture.weights, mixture.means, mixture.covariances, mixture.covariance_type)
    return replace(
        detector,
        mixture=Mixture(*parameters, tables, schema),
        transforms=replace(detector.transforms, schema=schema),
        summaries=summaries,
    )
