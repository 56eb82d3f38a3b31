"""The compiled inner loops. Each is serial and releases the GIL; callers supply the threads."""

from gmm.kernels import (
    baseline,
    cuts,
    explanation,
    linalg,
    marginals,
    passes,
    pointwise,
    text,
    views,
)

# All of them, so that `warm_up` misses none.
__all__ = [
    "baseline",
    "cuts",
    "explanation",
    "linalg",
    "marginals",
    "passes",
    "pointwise",
    "text",
    "views",
]
