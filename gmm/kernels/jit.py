"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from gmm.kernels.simd import NARROW, WIDE

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: it makes NaN checks lie and lets the order of sums vary.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's disk cache misses edits to a callee in another file, so entries are named after all files.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
# The vector width follows this processor, which Numba's key does not if NUMBA_CPU_NAME is set.
_DIGEST = f"{hashlib.sha256(_SOURCES).hexdigest()[:12]}_{NARROW}x{WIDE}"


class Kernel:
    """A function for one signature, and its machine code once that is loaded or compiled."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        self._function, self._signature = function, signature
        self.code: Any = None

    @functools.cached_property
    def _dispatcher(self) -> Any:
        dispatcher = numba.njit(self._function, **_OPTIONS)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile each time
            dispatcher.enable_caching()
        return dispatcher

    @property
    def is_cacheable(self) -> bool:
        return self._dispatcher.stats.cache_path is not None

    def load(self) -> Any:
        """The code, if it is in memory or in the disk cache.

        Numba's own route first loads its whole compiler, at 0.6 s and 27 MB for each scoring
        worker. This one is private, so any change to it only sends us down the public route.
        """
        if self.code is None:
            with contextlib.suppress(AttributeError, OSError, TypeError):
                context = self._dispatcher.targetctx
                rtsys.initialize(context)
                if found := self._dispatcher._cache._load_overload(self._signature, context):
                    context.insert_user_function(found.entry_point, found.fndesc, [found.library])
                    self.code = found.entry_point
        return self.code

    def compile(self) -> Any:
        with global_compiler_lock:
            self.code = self.load() or self._dispatcher.compile(self._signature)
        return self.code


KERNELS: list[Kernel] = []  # of all modules that have been imported


def floats(ndim: int, layout: str = "C") -> Any:
    return types.Array(types.float64, ndim, layout)


def integers() -> Any:
    return types.Array(types.int64, 1, "C")


def inner(function: F) -> F:
    """Compile `function` for use by other kernels."""
    return cast(F, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def leaf(function: F, inline: bool = False) -> F:
    """As `inner`, for one that allocates nothing. It counts no references, which is costly."""
    options = _OPTIONS | {"_nrt": False, "forceinline": inline}
    return cast(F, numba.njit(function, no_cpython_wrapper=True, **options))


def inlined(function: F) -> F:
    """A `leaf` so short that passing it arrays would cost more than its work."""
    return leaf(function, inline=True)


def entry(*signature: Any) -> Callable[[F], F]:
    """Compile a function that Python calls, on first use.

    Calls skip Numba's type dispatch, which costs more than scoring a row, so the caller must pass
    exactly the types in `signature`.
    """

    def decorate(function: F) -> F:
        function.__qualname__ += f"_{_DIGEST}"
        KERNELS.append(kernel := Kernel(function, signature))

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return (kernel.code or kernel.compile())(*arguments)

        return cast(F, call)

    return decorate


def warm_up() -> None:
    """Compile every kernel, or load it from the disk cache, so that no later call waits."""
    for kernel in KERNELS:
        kernel.compile()
