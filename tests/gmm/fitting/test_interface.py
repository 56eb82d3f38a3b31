import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import random_mixture

PARTS = ["weights", "means", "covariances"]


def test_the_signature_shows_and_documents_every_option():
    parameters = inspect.signature(gmm.fit).parameters
    for name, field in gmm.FitOptions.model_fields.items():
        assert parameters[name].default in (field.default, None, ())
        assert f"{name} : " in gmm.fit.__doc__


@pytest.mark.parametrize("structure", ["full", "spherical", "VEV"])
@pytest.mark.parametrize("fixed", [*PARTS, ["weights", "covariances"], PARTS])
def test_fixed_parameters_stay_and_the_others_are_fitted(fixed, structure):
    rows = random_mixture(0, 2, 2, apart=3).sample(300, 0)[0]
    start = gmm.fit(rows[:30], n_components=2, covariance_type=structure, init="kmeans").mixture
    fit = gmm.fit(rows, init=start, fixed=fixed, regularization=0)
    assert np.diff(fit.trace).min() > -1e-9
    for name in PARTS:
        same = np.array_equal(getattr(fit.mixture, name), getattr(start, name))
        assert same == (name in fixed)


def test_covariances_are_taken_about_fixed_means():
    rows = two_blobs()
    fit = gmm.fit(rows, init=gmm.Mixture([1], [[0, 0]], [np.eye(2)]), fixed=["means"])
    assert_allclose(fit.mixture.covariances[0], rows.T @ rows / 400, rtol=1e-6)
    assert fit.bic == pytest.approx(-2 * fit.log_likelihood + 3 * np.log(400))


@pytest.mark.parametrize(("far", "named"), [([7], "row 7 "), ([0, 399], "rows 0, 399 ")])
def test_outliers_that_take_a_component_are_named(far, named):
    rows = two_blobs()
    rows[far] += 600
    with pytest.warns(UserWarning, match=named):
        gmm.fit(rows, n_components=2)


def test_a_list_of_structures_is_compared():
    fit = gmm.fit(two_blobs(), n_components=2, covariance_type=["full", "EII", "VVV", "diag"])
    assert_array_equal([row.covariance_type for row in fit.candidates], ["EII", "VVV", "diag"])
    assert fit.mixture.covariance_type == "EII"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": gmm.Schema(("t", "x"), times={"t": "UTC"})}, "'t' is a time"),
        ({"schema": gmm.Schema(("x", "id"), identifiers=("id",))}, "'id' is a time or an identif"),
        ({"fixed": ["means"]}, "fixed needs .* a mixture in init"),
        ({"fixed": ["mean"]}, "fixed: .*'means'"),
        ({"covariance_type": ["full", "XYZ"]}, "covariance_type: "),
        ({"prior": {"weight_concentration": 0.5}}, 'needs method "variational"'),
        ({"method": "variational", "prior": {"mean_precision": 0}}, "above 0"),
        ({"method": "variational", "prior": {"degrees_of_freedom": 1}}, "more than 1"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(gmm.GMMError, match=message):
        gmm.fit(two_blobs(), **options)
