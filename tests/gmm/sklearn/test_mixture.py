import numpy as np
import pytest
from sklearn import mixture as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from gmm.sklearn import GaussianMixture
from tests.support.data import faithful, two_blobs

PRECISIONS = {
    "full": [np.diag([1, 0.02])] * 2,
    "tied": np.diag([1, 0.02]),
    "diag": [[1, 0.02]] * 2,
    "spherical": [0.05, 0.1],
}


@pytest.mark.parametrize("options", [{}, {"reg_covar": 1e-6, "covariance_type": "diag"}])
def test_passes_the_estimator_checks(options):
    results = check_estimator(GaussianMixture(**options), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_takes_every_parameter_of_the_original():
    parameters = theirs.GaussianMixture(2, random_state=0).get_params()
    assert GaussianMixture().get_params().keys() == parameters.keys()
    assert sorted(np.bincount(GaussianMixture(**parameters).fit_predict(two_blobs()))) == [200, 200]


@pytest.mark.parametrize("reg_covar", [0, 0.5])
@pytest.mark.parametrize("structure", PRECISIONS)
def test_from_the_same_start_it_takes_the_same_steps(structure, reg_covar):
    rows, models = faithful(), []
    for kind in (GaussianMixture, theirs.GaussianMixture):
        model = kind(2, covariance_type=structure, reg_covar=reg_covar, tol=0, max_iter=4)
        model.set_params(
            weights_init=[0.3, 0.7],
            means_init=[[4, 70], [3, 60]],
            precisions_init=np.array(PRECISIONS[structure]),
        )
        with pytest.warns(ConvergenceWarning):
            models.append(model.fit(rows))
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        np.testing.assert_allclose(*(getattr(model, name) for model in models), rtol=1e-8)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        results = (getattr(model, name)(rows) for model in models)
        np.testing.assert_allclose(*results, rtol=1e-8, atol=1e-12)
    assert models[0].lower_bound_ == pytest.approx(models[0].score(rows))


@pytest.mark.parametrize("structure", PRECISIONS)
def test_means_alone_fix_the_order(structure):
    model = GaussianMixture(2, covariance_type=structure, means_init=[[7, 7], [1, 1]])
    np.testing.assert_allclose(model.fit(two_blobs()).means_, [[8, 8], [0, 0]], atol=0.2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("steps", [2, 7])
@pytest.mark.parametrize(
    "options",
    [{}, {"init_params": "random"}, {"means_init": np.eye(3, 8), "reg_covar": 0.1, "tol": 0}],
)
def test_warm_start_goes_on_where_it_stopped(options, steps):
    rows = two_blobs(30, 8, apart=1)  # so few that "auto" regularises
    stepwise = GaussianMixture(3, max_iter=1, warm_start=True, random_state=0, **options)
    for _ in range(steps):
        stepwise.fit(rows)
    at_once = GaussianMixture(3, max_iter=steps, random_state=0, **options).fit(rows)
    for name in ("weights_", "means_", "precisions_"):
        np.testing.assert_allclose(getattr(stepwise, name), getattr(at_once, name), atol=1e-7)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("structure", PRECISIONS)
def test_restored_from_rounded_weights_and_cholesky_factors(structure, fitted):
    rows = faithful()
    oracle = theirs.GaussianMixture(3, covariance_type=structure, random_state=0).fit(rows)
    oracle.weights_ = np.full(3, 0.333)
    model = GaussianMixture(3, covariance_type=structure)
    if fitted:
        model.fit(two_blobs())
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(model, name, getattr(oracle, name))
    np.testing.assert_allclose(model.score_samples(rows), oracle.score_samples(rows))


def test_mclusts_structures_have_full_shapes():
    model = GaussianMixture(2, covariance_type="EEI", means_init=[[7, 7], [1, 1]]).fit(two_blobs())
    factors = model.precisions_cholesky_
    np.testing.assert_allclose(factors @ factors.mT @ model.covariances_, [np.eye(2)] * 2)


def test_weights_gaps_and_a_repeated_column():
    weighted = GaussianMixture().fit([[0], [1], [10]], sample_weight=[1, 1, 8])
    assert weighted.means_[0, 0] == pytest.approx(8.1)
    rows = two_blobs()[:, [0, 0, 1]]
    rows[::5, 2] = np.nan
    for reg_covar in ("auto", 1e-6):
        labels = GaussianMixture(2, reg_covar=reg_covar, random_state=0).fit_predict(rows)
        assert labels.tolist() == [0] * 200 + [1] * 200


def test_samples_are_seeded_and_a_model_can_be_restored_from_its_attributes():
    fitted = GaussianMixture("auto", random_state=1).fit(two_blobs())
    restored = GaussianMixture(2, random_state=1)
    for name in ("weights_", "means_", "covariances_"):
        setattr(restored, name, getattr(fitted, name))
    rows, components = restored.sample(500)
    np.testing.assert_array_equal(rows, fitted.sample(500)[0])
    np.testing.assert_array_equal(restored.predict(rows), np.sort(components))


def test_in_a_pipeline_and_a_grid_search():
    rows, labels = two_blobs(), np.repeat([0, 1], 200)
    pipeline = make_pipeline(GaussianMixture(2, random_state=0), LogisticRegression())
    assert pipeline.fit(rows, labels).score(rows, labels) == 1
    assert pipeline[0].get_feature_names_out().tolist() == ["gaussianmixture0", "gaussianmixture1"]
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(GaussianMixture(random_state=0), {"n_components": [1, 2]}, cv=folds)
    assert search.fit(rows).best_params_ == {"n_components": 2}


@pytest.mark.parametrize(
    "options",
    [{"reg_covar": -1}, {"means_init": [[0, 0, 0]]}, {"weights_init": [0.5]}, {"n_components": 0}],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options)).removesuffix("_init")):
        GaussianMixture(**options).fit(two_blobs())
