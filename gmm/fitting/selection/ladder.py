"""Moved to `gmm.fitting.selection.sizes`."""

from gmm.fitting.selection.sizes import Candidate

__all__ = ["Candidate"]
