"""The Jensen-Shannon distance between two distributions."""

import numpy as np

from gmm.arrays import Floats


def js_distance(first_log_ratios: Floats, second_log_ratios: Floats) -> float:
    """From 0 (the same) to 1 (disjoint), given log(other density / own) at draws from each.

    It averages a function that is never negative, so that close distributions get a small error.
    """
    ratios = np.concatenate([first_log_ratios, second_log_ratios]).clip(-700, 700)
    own, other = np.logaddexp(0, ratios), np.logaddexp(0, -ratios)
    entropy = (np.exp(-own) * own + np.exp(-other) * other).mean() / np.log(2)
    return float(np.sqrt(max(1 - entropy, 0)))
