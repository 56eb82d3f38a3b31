"""Rows and a start from which every way of summing must reach the same mixture."""

import numpy as np

START = {
    "weights": [0.3, 0.3, 0.4],
    "means": [[-1, 0, 1], [2, 2, 2], [5, 3, 0]],
    "covariances": [np.eye(3).tolist()] * 3,
}
TEXTBOOK = {"init": START, "accelerate": False, "tol": 0, "max_iter": 12}


def sorted_rows(n=80_000):
    """More rows than any sample holds, sorted by cluster, with some gaps."""
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0, 0], [3, 2, 1], [6, 5, -2]], [n // 2, n // 4, n // 4], axis=0)
    rows = centres + rng.standard_normal((n, 3))
    rows[rng.random(n) < 0.02, 1] = np.nan
    return rows


def assert_agree(found, expected):
    """Mixtures or descriptions, as dictionaries."""
    for name in {"weights", "means", "covariances", "trace"} & {*found}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-9)
