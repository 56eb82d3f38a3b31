"""scikit-learn's interfaces to this package. Changing the import is enough."""

from gmm.sklearn.mixture import GaussianMixture

__all__ = ["GaussianMixture"]
