"""Fold a batch into a detector without its old rows."""

from gmm.monitoring.update.folding import update

__all__ = ["update"]
