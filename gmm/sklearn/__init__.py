"""scikit-learn's interfaces to this package. Changing the import is enough."""

from gmm.sklearn.bayesian import BayesianGaussianMixture
from gmm.sklearn.mixture import GaussianMixture
from gmm.sklearn.outliers import OutlierDetector

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "OutlierDetector"]
