"""Gaussian mixtures by EM, and calibrated anomaly detection with them."""

import importlib
from typing import TYPE_CHECKING, Any

from gmm.data.schema import Schema
from gmm.detection.options import DetectorOptions
from gmm.errors import DataError, GMMError, OptionError
from gmm.options import FitOptions

if TYPE_CHECKING:
    from gmm.data.rows import Partitioned as Partitioned
    from gmm.detection.report import Description as Description
    from gmm.detection.scorer import Detections as Detections
    from gmm.detector import Detector as Detector
    from gmm.fitting.interface import fit as fit
    from gmm.fitting.result import Fit as Fit
    from gmm.kernels.jit import warm_up as warm_up
    from gmm.model.mixture import Mixture as Mixture
    from gmm.model.mixture import Scores as Scores
    from gmm.monitoring.comparison import Comparison as Comparison
    from gmm.monitoring.drift import Drift as Drift
    from gmm.monitoring.evaluation import Evaluation as Evaluation
    from gmm.threads import set_threads as set_threads

# Imported on first use: Numba takes half a second to load, and a client needs only the options.
_HOMES = {
    "Comparison": "monitoring.comparison",
    "Description": "detection.report",
    "Detections": "detection.scorer",
    "Evaluation": "monitoring.evaluation",
    "Detector": "detector",
    "Drift": "monitoring.drift",
    "Fit": "fitting.result",
    "Mixture": "model.mixture",
    "Partitioned": "data.rows",
    "Scores": "model.mixture",
    "fit": "fitting.interface",
    "set_threads": "threads",
    "warm_up": "kernels.jit",
}

__all__ = ["DataError", "DetectorOptions", "FitOptions", "GMMError", "OptionError", "Schema"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return importlib.import_module("gmm.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'gmm' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"gmm.{_HOMES[name]}"), name)
    return globals()[name]
