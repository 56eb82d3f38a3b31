"""Readies the compiled code that the service uses: the EM package's, and the table scanners.

`python -m app.kernels` fills the disk cache ahead of a first start.
"""

import logging
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import joblib

import app.tables.upload  # noqa: F401 - adds the scanners to KERNELS
from app import memory
from gmm.kernels.jit import KERNELS

logger = logging.getLogger(__name__)


def warm_up() -> None:
    """Load every kernel, so that no request waits. Any that the disk cache lacks are compiled."""
    if not all(kernel.load() for kernel in KERNELS if kernel.is_cacheable):
        logger.info("compiling the kernels, which only the first start does")
        _fill_cache()
    for kernel in KERNELS:
        kernel.compile()


def _fill_cache() -> None:
    """Compile in child processes, since the compiler never gives back its 150 MB.

    With two cores, one child starts at each end of the list. Each skips what the other has
    cached, so the cache is full when either ends.
    """
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with ExitStack() as stack:
        children = []
        for flags in ([], ["--reverse"])[: joblib.cpu_count()]:
            children.append(stack.enter_context(subprocess.Popen(command + flags, env=environment)))
            stack.callback(children[-1].kill)
        while all(child.poll() is None for child in children):
            time.sleep(0.05)


if __name__ == "__main__":
    memory.tune()
    for kernel in reversed(KERNELS) if "--reverse" in sys.argv else KERNELS:
        kernel.compile()
