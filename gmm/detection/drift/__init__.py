"""Whether a batch still looks like the training rows, and what moved if not."""

from gmm.detection.drift.findings import Drift
from gmm.detection.drift.verdict import drift

__all__ = ["Drift", "drift"]
