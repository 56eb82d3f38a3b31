"""Keep component numbers meaningful from one version of a model to the next."""

import numpy as np
import scipy

from gmm.arrays import Floats, Integers


def matching_order(own: Integers, their_shares: Floats, k: int) -> Integers:
    """The order of k components in which most rows keep the other model's component number.

    `own` is the component that each row was drawn from, and `their_shares` the other model's
    responsibilities for it. Components without a counterpart take the free numbers in order.
    """
    overlap = np.zeros((k, max(k, their_shares.shape[1])))
    np.add.at(overlap[:, : their_shares.shape[1]], own, their_shares)
    staying = -1e-6 * (np.arange(k)[:, None] - np.arange(k)) ** 2 / k**2
    order: Integers = scipy.optimize.linear_sum_assignment(
        overlap[:, :k].T + staying, maximize=True
    )[1]
    return order
