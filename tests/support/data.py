"""Tables that many tests train on."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "data"
FAITHFUL_FEATURES = ["eruptions", "waiting"]


def faithful():
    table = np.genfromtxt(DATA / "faithful.csv", delimiter=",", names=True)
    return np.column_stack([table[name] for name in FAITHFUL_FEATURES])


def air_quality():
    """The four measurements, with their gaps."""
    return np.genfromtxt(DATA / "airquality.csv", delimiter=",", skip_header=1)[:, :4]


def two_blobs(n=200, d=2, seed=0, apart=8.0):
    """`n` rows each of N(0, I) and N(apart·1, I)."""
    noise = np.random.default_rng(seed).normal(size=(2 * n, d))
    return noise + np.repeat([0.0, apart], n)[:, None]
