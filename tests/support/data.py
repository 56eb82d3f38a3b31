"""Tables that many tests train on."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "data"
FAITHFUL_FEATURES = ["eruptions", "waiting"]


def faithful():
    table = np.genfromtxt(DATA / "faithful.csv", delimiter=",", names=True)
    return np.column_stack([table[name] for name in FAITHFUL_FEATURES])


def two_blobs(n=200, d=2, seed=0):
    """`n` rows each of N(0, I) and N(8·1, I)."""
    noise = np.random.default_rng(seed).normal(size=(2 * n, d))
    return noise + np.repeat([0.0, 8.0], n)[:, None]
