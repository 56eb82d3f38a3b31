import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmm
from gmm.model import structures
from tests.support.data import faithful
from tests.support.mixtures import naive_scores, random_mixture, with_gaps

# mclust's `df` for three components of 13 columns, and its fit of Old Faithful with two
MCLUST = {
    "EII": (42, -1709.6818),
    "VII": (44, -1709.5322),
    "EEI": (54, -1157.68),
    "VEI": (56, -1152.8802),
    "EVI": (78, -1153.8856),
    "VVI": (80, -1147.8064),
    "EEE": (132, -1140.1868),
    "VEE": (134, -1136.2599),
    "EVE": (156, -1136.9103),
    "VVE": (158, -1132.1875),
    "EEV": (288, -1139.3316),
    "VEV": (290, -1134.6792),
    "EVV": (312, -1135.7699),
    "VVV": (314, -1130.2641),
}
each_structure = pytest.mark.parametrize("code", MCLUST)


def assert_obeys(code, covariances):
    """Check the code letter by letter, without the package's help."""
    volume, shape, orientation = code
    d = covariances.shape[1]
    volumes = np.linalg.det(covariances) ** (1 / d)
    forms = covariances / volumes[:, None, None]
    if volume == "E":
        assert_allclose(volumes, volumes[0])
    if orientation == "I":
        assert_array_equal(forms * np.eye(d), forms)
    if orientation == "E":
        assert_allclose(forms @ forms[0], forms[0] @ forms, atol=1e-9)
    if shape != "V":
        shapes = np.linalg.eigvalsh(forms) if orientation == "V" else forms
        assert_allclose(shapes - (np.eye(d) if shape == "I" else shapes[0]), 0, atol=1e-9)


@each_structure
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_constraint_holds_and_the_likelihood_never_falls(code, accelerate):
    truth = random_mixture(1, 3, 4)
    rows, weights = with_gaps(truth.sample(300, 0)[0], 0.1), np.linspace(0.5, 2, 300)
    start = gmm.Mixture([1 / 3] * 3, truth.means[::-1] / 3, [np.eye(4)] * 3, code)
    options = {"regularization": 0, "accelerate": accelerate, "tol": 0, "max_iter": 30}
    fit = gmm.fit(rows, weights, init=start, **options)
    assert np.diff(fit.trace).min() > -1e-9
    assert fit.mixture.covariances.shape == (3, 4, 4)
    assert_obeys(code, fit.mixture.covariances)
    copy = gmm.Mixture(**fit.mixture.to_dict())
    assert_allclose(copy.score(rows[:9])[0], naive_scores(fit.mixture, rows[:9])[0])


@each_structure
def test_parameters_and_likelihood_are_mclusts(code):
    n_parameters, log_likelihood = MCLUST[code]
    mixture = gmm.Mixture([1 / 3] * 3, np.zeros((3, 13)), [np.eye(13)] * 3, code)
    assert mixture.n_parameters == n_parameters
    fit = gmm.fit(faithful(), n_components=2, covariance_type=code, regularization=0)
    assert log_likelihood - 0.001 < fit.log_likelihood < log_likelihood + 0.1


@each_structure
def test_columns_of_very_different_scales_and_a_category(code):
    rows = random_mixture(2, 2, 4, apart=4).sample(200, 0)[0] * [1e-3, 1e9, 1, 1e4]
    table = dict(zip("abcd", rows.T, strict=True)) | {"e": ["x", "y"] * 100}
    mixture = gmm.fit(table, n_components=2, covariance_type=code).mixture
    copy = gmm.Mixture(**mixture.to_dict(), schema=mixture.schema)
    assert_array_equal(copy.score(table)[0], mixture.score(table)[0])


@pytest.mark.parametrize("code", list(MCLUST)[:-1])
def test_covariances_of_another_structure_are_refused(code):
    with pytest.raises(gmm.OptionError, match=f"do not have the structure {code}"):
        gmm.Mixture(**random_mixture(0, 3, 3).to_dict() | {"covariance_type": code})


def test_the_structures_that_are_free_of_units():
    names = [each.name for each in structures.unit_free()]
    assert names == ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "full"]
