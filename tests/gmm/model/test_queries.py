"""Marginals, conditionals, quantiles and draws, and the checks before a kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import gmm
from gmm.model.structures import STRUCTURES
from tests.support.mixtures import random_mixture

SCHEMA = gmm.Schema(("a", "kind", "b", "c"), {"kind": ("cat", "dog")})


def mixed(structure="full"):
    numbers, kinds = random_mixture(0, 2, 3).sample(200, 0)
    rows = np.insert(numbers, 1, kinds, axis=1)
    options = {"n_components": 2, "covariance_type": structure, "init": "kmeans"}
    return gmm.fit(rows, schema=SCHEMA, **options).mixture, rows[:3]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_joint_density_is_the_marginal_times_the_conditional(structure):
    mixture, rows = mixed(structure)
    margin = mixture.marginal(["c", 1])
    assert margin.schema.features == ("c", "kind")
    hidden = np.where([True, False, True, False], np.nan, rows)
    assert_allclose(margin.score(rows[:, [3, 1]])[0], mixture.score(hidden)[0])
    for a, kind, b, c in rows:
        rest = mixture.conditional({"kind": SCHEMA.levels["kind"][int(kind)], -1: c})
        parts = margin.score([c, kind])[0] + rest.score({"b": b, "a": a})[0]
        assert_allclose(parts, mixture.score([a, kind, b, c])[0])
    for part in (rest, mixture.marginal([2, 0]), mixture.marginal("kind")):
        assert gmm.Mixture(**part.to_dict()).n_parameters == part.n_parameters


def test_a_conditional_keeps_the_categories_that_are_not_given():
    mixture, rows = mixed()
    rest = mixture.conditional({"a": rows[0, 0], "b": rows[0, 2], "c": rows[0, 3]})
    joint = mixture.score([[rows[0, 0], kind, *rows[0, 2:]] for kind in range(3)])[0]
    assert_allclose(rest.score([0, 1, 2])[0], joint - np.logaddexp.reduce(joint))


def test_quantiles_invert_the_distribution_function():
    mixture = gmm.Mixture([0.3, 0.7], [-50, 2], [1e-4, 9])
    x = np.array([[-50.01, -49.99], [0, 11]])
    assert_allclose(mixture.cdf(x), 0.3 * norm.cdf(x, -50, 0.01) + 0.7 * norm.cdf(x, 2, 3))
    assert_allclose(mixture.quantile(mixture.cdf(x)), x, atol=1e-9)
    assert_array_equal(mixture.quantile([0, 1, np.nan]), [-np.inf, np.inf, np.nan])
    assert_array_equal(mixture.cdf([-np.inf, 1e308]), [0, 1])
    tails = [1e-300, 0.5, 1 - 2**-50]
    assert_allclose(gmm.Mixture([1], [5], [4]).quantile(tails), norm.ppf(tails, 5, 2))
    assert isinstance(mixture.quantile(0.5), float)


def test_draws_are_fresh_unless_seeded():
    mixture = random_mixture(0, 2, 2)
    assert not np.isin(mixture.sample(5)[0], mixture.sample(5)[0]).any()
    assert_array_equal(mixture.sample(5, seed=0)[0], mixture.sample(5, seed=0)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.marginal(["z"]), "'z' is absent"),
        (lambda m: m.marginal([4]), "position below 4"),
        (lambda m: m.marginal([0, "a"]), "only once"),
        (lambda m: m.marginal([]), "at least one"),
        (lambda m: m.conditional({"a": np.nan}), "needs one value"),
        (lambda m: m.conditional({"a": np.inf}), "infinity"),
        (lambda m: m.conditional({"a": "x"}), "not a number"),
        (lambda m: m.conditional({0: 1, 1: "cat", 2: 1, 3: 1}), "none is left"),
        (lambda m: m.cdf(0), "one numeric column"),
        (lambda m: m.marginal("kind").quantile(0.5), "one numeric column"),
        (lambda m: m.marginal("a").quantile(50), "from 0 to 1"),
        (lambda m: m.evaluate(np.zeros((9, 2))), "2 columns; expected 4"),
        (lambda m: m.evaluate(np.zeros((2, 4, 4))), "must form a table"),
        (lambda m: m.statistics(np.zeros((9, 2))), "2 columns; expected 4"),
        (lambda m: m.statistics(np.zeros((9, 4)), np.ones(3)), "each of the 9 rows"),
        (lambda m: m.conditionals(np.zeros((9, 5))), "5 columns; expected 4"),
        (lambda m: m.fill(np.zeros((9, 3))), "3 columns; expected 4"),
        (
            lambda m: m.assemble(m.weights, m.means, m.blocks[:, :2, :2], m.structure, {}).score(
                [0, 0, 0]
            ),
            "do not agree",
        ),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(gmm.GMMError, match=message):
        call(mixed()[0])
