"""The compiled inner loops. Each is serial and releases the GIL; callers supply the threads."""

from gmm.kernels import linalg, passes, pointwise

__all__ = ["linalg", "passes", "pointwise"]  # all of them, so that `warm_up` misses none
