"""Work says what it is about to cost, and whoever runs it decides whether it may go on."""

from collections.abc import Callable
from contextvars import ContextVar

IMPORT_SECONDS = 0.3  # of a large library, such as PyArrow

meter: ContextVar[Callable[[int, float], None] | None] = ContextVar("meter", default=None)


def spend(nbytes: int = 0, seconds: float = 0.0) -> None:
    """Call before a step that takes up to `nbytes` more memory and about `seconds` of CPU.

    In a request this may wait, refuse the request, or start its work again in another thread, so
    work must change nothing before its last call. Elsewhere, as in a trainer, it does nothing.
    """
    if charge := meter.get():
        charge(nbytes, seconds)
