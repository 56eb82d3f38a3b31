"""Data with a known truth, and a naive reference for the mixture's mathematics."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from gmm import Mixture
from gmm.model import covariance

STRUCTURES = ["full", "tied", "diag", "spherical"]
NINE = [11, 9, 10, 18, 19, 18, 14, 15, 14]  # J. Razik's worked EM example


def random_mixture(seed, k, d, structure="full", apart=1.5):
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((k, d, d)) / np.sqrt(d)
    full = factors @ factors.mT + 0.3 * np.eye(d)
    variances = rng.uniform(0.3, 2, (k, d))
    covariances = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}
    means = apart * rng.standard_normal((k, d))
    return Mixture(rng.dirichlet(np.full(k, 8.0)), means, covariances[structure], structure)


def with_gaps(rows, share, seed=0):
    """The rows with cells removed at random, but never a whole row."""
    gaps = np.random.default_rng(seed).random(rows.shape) < share
    gaps[gaps.all(axis=1)] = False
    return np.where(gaps, np.nan, rows)


def full_covariances(mixture):
    k, d = mixture.means.shape
    return np.broadcast_to(covariance.matrices(mixture.blocks), (k, d, d))


def naive_scores(mixture, rows):
    """Log-densities and responsibilities by SciPy, a row and a component at a time."""
    joint = np.empty((len(rows), mixture.n_components))
    for i, row in enumerate(rows):
        seen = ~np.isnan(row)
        for k, matrix in enumerate(full_covariances(mixture)):
            marginal = multivariate_normal(mixture.means[k, seen], matrix[np.ix_(seen, seen)])
            joint[i, k] = np.log(mixture.weights[k]) + marginal.logpdf(row[seen])
    log_density = logsumexp(joint, axis=1)
    return log_density, np.exp(joint - log_density[:, None])


def naive_conditional(mixture, row, k):
    """Component k's mean and covariance of a row, given its observed cells."""
    seen, matrix = ~np.isnan(row), full_covariances(mixture)[k]
    slopes = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[seen]).T
    mean = mixture.means[k] + slopes @ (row - mixture.means[k])[seen]
    return mean, matrix - slopes @ matrix[seen]
