import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture as theirs
from sklearn.utils.estimator_checks import check_estimator

from gmm.sklearn import BayesianGaussianMixture
from tests.support.data import two_blobs
from tests.support.mixtures import STRUCTURES, random_mixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_passes_the_estimator_checks():
    results = check_estimator(BayesianGaussianMixture(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_from_the_same_start_it_takes_the_same_steps(structure, kind):
    rows = random_mixture(0, 3, 3).sample(500, 0)[0]
    oracle = theirs.BayesianGaussianMixture(
        n_components=5, covariance_type=structure, weight_concentration_prior_type=kind
    )
    oracle.set_params(tol=0, max_iter=15, warm_start=True, random_state=0).fit(rows)
    model = BayesianGaussianMixture(**oracle.get_params())
    fitted = [name for name in vars(oracle) if name.endswith("_")]
    posterior = [name for name in fitted if "prior" not in name]
    vars(model).update({name: copy.deepcopy(getattr(oracle, name)) for name in posterior})
    model.fit(rows), oracle.fit(rows)
    for name in set(fitted) - {"lower_bound_", "lower_bounds_"}:
        assert_allclose(getattr(model, name), getattr(oracle, name), 1e-7, 1e-7, err_msg=name)
    for name in ("predict_proba", "score_samples"):
        assert_allclose(getattr(model, name)(rows), getattr(oracle, name)(rows), atol=1e-6)


def test_spare_components_stay_empty():
    model = BayesianGaussianMixture(n_components=6, random_state=0).fit(two_blobs())
    assert_allclose(model.weights_, [0.5, 0.5, 0, 0, 0, 0], atol=0.01)
    assert model.get_params().keys() == theirs.BayesianGaussianMixture().get_params().keys()
    assert np.diff(model.lower_bounds_).min(initial=0) > -1e-9


def test_gaps_and_a_repeated_column():
    rows = two_blobs()[:, [0, 0, 1]]
    rows[::5, 2] = np.nan
    labels = BayesianGaussianMixture(n_components=4, random_state=0).fit_predict(rows)
    assert np.bincount(labels).tolist() == [200, 200]


def test_one_step_twice_is_two_steps():
    rows = two_blobs(apart=2)
    options = {"n_components": 3, "init_params": "kmeans", "random_state": 0}
    twice = BayesianGaussianMixture(max_iter=1, warm_start=True, **options).fit(rows).fit(rows)
    assert_allclose(twice.means_, BayesianGaussianMixture(max_iter=2, **options).fit(rows).means_)
