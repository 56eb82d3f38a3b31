"""Random mixtures with a known truth."""

import numpy as np

from gmm import Mixture


def planted(rng, k, d, separation, covariance_type="full"):
    """Unequal weights and shapes; two typical means lie `separation` typical deviations apart."""
    axes = np.linalg.qr(rng.standard_normal((k, d, d)))[0]
    deviations = np.exp(rng.uniform(-0.8, 0.6, (k, 1, d)) + rng.uniform(-0.4, 0.4, (k, 1, 1)))
    full = (axes * deviations**2) @ axes.mT
    variances = full.diagonal(axis1=1, axis2=2)
    covariances = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}
    weights = 0.9 * rng.dirichlet(np.full(k, 2.0)) + 0.1 / k
    means = rng.standard_normal((k, d)) * separation / np.sqrt(2 * d)
    return Mixture(weights, means, covariances[covariance_type], covariance_type)
