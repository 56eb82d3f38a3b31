"""How much memory a worker has, and how it allocates."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_UNLIMITED_SHARE = 4 * 2**30  # as if under the limit in deploy/kubernetes


def share(workers: int, root: Path = Path("/")) -> int:
    """The bytes of each of so many workers, by the limit of the container or service."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [limit for limit in _cgroup_limits(root) if limit < machine]
    return min(limits) // workers if limits else min(machine // workers, _UNLIMITED_SHARE)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Of this process's control groups and those above them, in version 1 or 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                file = Path(f"{root}/sys/fs/cgroup/{controllers}/{folder}/{name}")
                with suppress(OSError, ValueError):  # no such controller, or "max"
                    yield int(file.read_text())


def tune() -> None:
    """Small batches reuse memory, and large ones give it back."""
    # At the default of 700, collections take an eighth of the start-up and slow down large batches.
    gc.set_threshold(50_000)
    if platform.libc_ver()[0] != "glibc":
        return
    # Left alone, glibc raises these thresholds to fit the largest batch, for each thread's arena.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
    mallopt(_M_TRIM_THRESHOLD, 8 * 2**20)
    # PyArrow's own allocator would keep what a batch freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
