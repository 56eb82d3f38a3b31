"""Whether a batch still looks like the training rows, and what moved if not."""

from gmm.monitoring.drift.findings import Drift
from gmm.monitoring.drift.verdict import drift

__all__ = ["Drift", "drift"]
