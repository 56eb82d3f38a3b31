"""Request bodies for the documentation page. Run in its order, each of them works."""

import functools
from typing import Any

import gmm
from app.store.documents import ModelDocument, Origin

_ERUPTIONS = [3.6, 1.8, 3.333, 2.283, 4.533, 2.883, 4.7, 3.6, 1.95, 4.35, 1.833, 3.917, 4.2, 1.75]
_WAITING = [79, 54, 74, 62, 85, 55, 88, 85, 51, 85, 54, 84, 78, 47]

ROWS: dict[str, Any] = {"points": [list(row) for row in zip(_ERUPTIONS, _WAITING, strict=True)]}
TRAIN = {**ROWS, "features": ["eruptions", "waiting"], "n_components": 2}
ARRAYS = {"points": [[3.6, 79], [1.8, 95]]}
RECORDS = {"points": [{"eruptions": 1.8, "waiting": 95}], "explain": True}
INCOMPLETE = {"points": [[3.6, None], [None, 54]]}
LABELLED = {
    "points": [
        {"eruptions": 3.6, "waiting": 79, "odd": False},
        {"eruptions": 2.0, "waiting": 55, "odd": False},
        {"eruptions": 1.8, "waiting": 95, "odd": True},
    ],
    "label_column": "odd",
}


@functools.cache
def export() -> dict[str, Any]:
    """A real export, so that it is always in today's format."""
    schema = gmm.Schema(tuple(TRAIN["features"]))
    detector = gmm.Detector.fit(ROWS["points"], schema=schema, n_components=1)
    return ModelDocument.of(detector, Origin()).model_dump(mode="json")
