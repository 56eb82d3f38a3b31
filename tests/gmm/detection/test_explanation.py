import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from gmm import Detector, Mixture
from gmm.detection.explanation import leave_one_out
from tests.support.data import two_blobs


def test_a_shifted_feature_is_ranked_first():
    rng = np.random.default_rng(0)
    lags = abs(np.arange(16)[:, None] - np.arange(16))
    matrices = [0.9**lags, (-0.6) ** lags, np.where(lags, 0.9, 1)]
    truth = Mixture([0.5, 0.3, 0.2], rng.normal(0, 4, (3, 16)), matrices)
    detector = Detector.fit(truth.sample(4000, 0)[0])
    rows, shifted = truth.sample(500, seed=1)[0], rng.integers(16, size=500)
    rows[np.arange(500), shifted] += rng.choice([-5, 5], 500)
    flagged = detector.score(rows).is_anomaly
    first = np.array([int(reasons[0]["feature"][1:]) for reasons in detector.explain(rows)])
    assert flagged.mean() > 0.95
    assert (first == shifted)[flagged].mean() >= 0.95


def test_a_broken_correlation_names_both_features():
    matrix = [[1, 0.95, 0], [0.95, 1, 0], [0, 0, 1]]
    detector = Detector.fit(Mixture([1], [[0, 0, 0]], [matrix]).sample(5000, 0)[0])
    (reasons,) = detector.explain([[1.5, -1, 2]])
    assert [reason["feature"] for reason in reasons] == ["x0", "x1", "x2"]
    assert sum(reason["share"] for reason in reasons) == pytest.approx(1)
    expected = norm(-0.95, (1 - 0.95**2) ** 0.5).ppf([0.5, 0.025, 0.975])
    assert [reasons[0][name] for name in ("expected", "low", "high")] == pytest.approx(
        expected, abs=0.04
    )


def test_the_range_covers_every_cluster_that_the_other_cells_allow():
    ((reason,),) = Detector.fit(two_blobs(3000)).explain([[4, np.nan]])
    assert [reason["low"], reason["high"]] == pytest.approx([-1.645, 9.645], abs=0.1)


def test_levels_and_transformed_columns_are_explained_in_the_callers_terms():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"amount": rng.lognormal(3, 1, 2000), "card": rng.choice(["a", "b"], 2000, p=[0.99, 0.01])}
    )
    by_card, by_amount = Detector.fit(table).explain(
        pd.DataFrame({"amount": [20, 1e308], "card": ["b", "a"]})
    )
    assert [by_card[0][name] for name in ("feature", "observed", "expected", "low")] == [
        "card",
        "b",
        "a",
        None,
    ]
    assert by_amount[0]["observed"] == 1e308
    assert by_amount[0]["expected"] == pytest.approx(np.exp(3), rel=0.1)


@pytest.mark.parametrize("wild", [[135], [900], [1e300], [900, 900]])
def test_only_the_wild_cells_are_blamed(wild):
    matrix = 100 * (0.9 + 0.1 * np.eye(4))
    detector = Detector.fit(Mixture([1], [[100, 100, 100, 190]], [matrix]).sample(3000, 0)[0])
    row = [*wild, *[100] * (3 - len(wild)), 190]
    (reasons,) = detector.explain([row])
    assert sum(reason["share"] for reason in reasons[: len(wild)]) > 0.97
    assert {reason["feature"] for reason in reasons[: len(wild)]} == {"x0", f"x{len(wild) - 1}"}
    expected = {reason["feature"]: reason["expected"] for reason in reasons}
    assert expected == pytest.approx({"x0": 100, "x1": 100, "x2": 100, "x3": 190}, abs=2)
    assert detector.explain([row], top=1) == [reasons[:1]]


@pytest.mark.parametrize(("structure", "k", "d"), [("full", 5, 7), ("diag", 3, 4), ("tied", 2, 1)])
def test_each_cell_is_judged_by_its_conditional_distribution(structure, k, d):
    rng = np.random.default_rng(d)
    roots = rng.normal(size=(k, d, 2 * d))
    full = roots @ roots.mT
    covariances = {"full": full, "diag": full.diagonal(axis1=1, axis2=2), "tied": full[0]}
    means = rng.normal(0, 3, (k, d))
    mixture = Mixture(rng.dirichlet(np.ones(k)), means, covariances[structure], structure)
    rows = mixture.sample(d + 1, seed=0)[0]
    hidden = np.array([rng.permutation(d) < m for m in range(d + 1)])
    found = leave_one_out(mixture, rows, hidden)
    for i, j in np.ndindex(rows.shape):
        given = {a: rows[i, a] for a in range(d) if a != j and not hidden[i, a]}
        own = mixture.conditional(given).marginal(f"x{j}")
        squares = (rows[i, j] - own.means[:, 0]) ** 2 / own.variances[:, 0]
        assert found[i, j, 0] == pytest.approx(-np.log(own.weights @ np.exp(-squares / 2)))
        assert own.cdf(found[i, j, 1:]) == pytest.approx([0.5, 0.025, 0.975], abs=1e-4)


def test_a_row_that_is_wild_nearly_throughout_still_spares_its_ordinary_cells():
    rng = np.random.default_rng(0)
    detector = Detector.fit(rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 60)))
    (reasons,) = detector.explain([[100] * 40 + [0] * 20])
    assert {reason["feature"] for reason in reasons[:40]} == {f"x{j}" for j in range(40)}
    assert sum(reason["share"] for reason in reasons[:40]) > 0.99
    assert max(abs(reason["expected"]) for reason in reasons) < 1
