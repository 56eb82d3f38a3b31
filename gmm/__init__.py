"""Gaussian mixtures by EM, and calibrated anomaly detection with them."""

import importlib
from typing import TYPE_CHECKING, Any

from gmm.errors import DataError, GMMError, OptionError
from gmm.options import DetectorOptions, FitOptions
from gmm.schema import Schema

if TYPE_CHECKING:
    from gmm.detection.comparison import Comparison as Comparison
    from gmm.detection.detector import Detections as Detections
    from gmm.detection.detector import Detector as Detector
    from gmm.detection.drift import Drift as Drift
    from gmm.detection.report import Description as Description
    from gmm.fitting import Fit as Fit
    from gmm.fitting import fit as fit
    from gmm.kernels.jit import warm_up as warm_up
    from gmm.mixture import Mixture as Mixture
    from gmm.mixture import Scores as Scores
    from gmm.rows import Partitioned as Partitioned
    from gmm.threads import set_threads as set_threads

# Imported on first use: Numba takes half a second to load, and a client needs only the options.
_HOMES = {
    "Comparison": "detection.comparison",
    "Description": "detection.report",
    "Detections": "detection.detector",
    "Detector": "detection.detector",
    "Drift": "detection.drift",
    "Fit": "fitting",
    "Mixture": "mixture",
    "Partitioned": "rows",
    "Scores": "mixture",
    "fit": "fitting",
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
