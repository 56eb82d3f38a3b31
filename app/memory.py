"""Allocator settings for a scoring worker: small batches reuse memory, large ones give it back."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    # At the default of 700, collections take an eighth of the start-up and slow down large batches.
    gc.set_threshold(50_000)
    if platform.libc_ver()[0] != "glibc":
        return
    # Left alone, glibc raises these thresholds to fit the largest batch, for each thread's arena.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
    mallopt(_M_TRIM_THRESHOLD, 8 * 2**20)
    # Polars has its own allocator, which otherwise frees pages only while it is in use.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true")
