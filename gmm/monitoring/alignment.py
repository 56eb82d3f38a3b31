"""Keep component numbers meaningful from one version of a model to the next."""

import numpy as np
import scipy

from gmm.arrays import Integers
from gmm.detection.scorer import Scorer
from gmm.monitoring.comparison import carried_over

_DRAWS, _DRAWS_A_COMPONENT = 2000, 50
_FLAGGED_WEIGHT = 0.01  # a row that the other version flags has hardly any component there


def matching_order(ours: Scorer, theirs: Scorer) -> Integers:
    """The order of our components in which most rows keep their component number.

    Components without a counterpart take the free numbers in order.
    """
    k, (first, second) = ours.mixture.n_components, (ours.mixture.schema, theirs.mixture.schema)
    if ({*first.features}, {*first.levels}) != ({*second.features}, {*second.levels}):
        return np.arange(k)
    rows, own = ours.sample(_DRAWS + _DRAWS_A_COMPONENT * k, seed=0)
    scores = theirs.score(carried_over(rows, ours.schema, theirs))
    taken = scores.responsibilities * np.where(scores.is_anomaly, _FLAGGED_WEIGHT, 1)[:, None]
    overlap = np.zeros((k, max(k, taken.shape[1])))
    np.add.at(overlap[:, : taken.shape[1]], own, taken)
    staying = -1e-6 * (np.arange(k)[:, None] - np.arange(k)) ** 2 / k**2
    return scipy.optimize.linear_sum_assignment(overlap[:, :k].T + staying, maximize=True)[1]
