"""Special functions, with vectors running along components."""

import math

from gmm.arrays import Floats
from gmm.kernels.dense import FARTHEST
from gmm.kernels.jit import inlined
from gmm.kernels.simd import NARROW, exp, load, store, total, zeros

LOG_ROOT_2PI = math.log(2 * math.pi) / 2


@inlined
def softmax(logs: Floats, line: int) -> float:
    """Turn a line of logarithms into weights that sum to 1. Returns the log of their old sum."""
    top, mass = FARTHEST, zeros()
    for k in range(logs.shape[1]):
        top = max(top, logs[line, k])
    for k in range(0, logs.shape[1], NARROW):
        store(logs, (line, k), exp(load(logs, (line, k)) - top))
        mass += load(logs, (line, k))
    for k in range(0, logs.shape[1], NARROW):
        store(logs, (line, k), load(logs, (line, k)) * (1 / total(mass)))
    return top + math.log(total(mass))
