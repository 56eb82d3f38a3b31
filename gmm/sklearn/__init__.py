"""scikit-learn's interfaces to this package. Changing the import is enough."""

from gmm.sklearn.bayesian import BayesianGaussianMixture
from gmm.sklearn.mixture import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
