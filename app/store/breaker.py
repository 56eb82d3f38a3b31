"""Fails fast while a dependency is timing out."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from app.errors import UnavailableError

_SLOW_SECONDS = 1.5  # a failure that took this long was a timeout
_OPEN_SECONDS = 1.0  # enough for all who queued for a thread meanwhile to get their answer


class CircuitBreaker:
    """Without it, the timeouts of queued requests would add up."""

    def __init__(self) -> None:
        self._open_until = 0.0
        self._reason = ""

    @contextmanager
    def guard(self) -> Iterator[None]:
        started = monotonic()
        if started < self._open_until:
            raise UnavailableError(self._reason)
        try:
            yield
        except UnavailableError as error:
            if monotonic() > started + _SLOW_SECONDS:
                self._reason, self._open_until = str(error), monotonic() + _OPEN_SECONDS
            raise
