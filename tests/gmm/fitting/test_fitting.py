"""Inputs on which mixture libraries go wrong, fitted with default options."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmm
from tests.support.data import two_blobs
from tests.support.mixtures import STRUCTURES, random_mixture, with_gaps

SEEDS = pytest.mark.parametrize("seed", range(3))
METHODS = ["auto", "kmeans", "k-means++", "random", "random_from_data"]


def separates_halves(fit, rows):
    labels = fit.mixture.score(rows).responsibilities.argmax(axis=1)
    return (
        fit.mixture.n_components == 2
        and (labels == np.repeat([0, 1], len(rows) // 2)).mean() > 0.99
    )


@SEEDS
def test_a_repeated_column_in_large_units(seed):
    rows = two_blobs(seed=seed)[:, [0, 0, 1]] * 1e6
    assert separates_halves(gmm.fit(rows), rows)


@pytest.mark.parametrize("structure", ["full", "tied", "diag"])
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-5, 0), ([1e-30, 1e40], 0), ([3, 1e3], [-1e6, 1.7e9])]
)
def test_units_change_nothing_else(structure, scale, offset):
    rows = with_gaps(two_blobs(apart=4), 0.05)
    plain = gmm.fit(rows, covariance_type=structure).mixture
    scaled = gmm.fit(rows * scale + offset, covariance_type=structure).mixture
    assert_allclose((scaled.means - offset) / scale, plain.means, atol=1e-6)
    assert_allclose(scaled.variances / np.square(scale), plain.variances, rtol=1e-6)
    assert_allclose(scaled.score(rows * scale + offset)[1], plain.score(rows)[1], atol=1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_unix_times(structure):
    times = np.random.default_rng(0).normal(1.7e9, 10, 1000)
    mixture = gmm.fit(times, covariance_type=structure).mixture
    assert mixture.covariances.item() == pytest.approx(times.var(), rel=1e-6)


@pytest.mark.parametrize("init", METHODS)
def test_a_wide_noise_column_is_not_split(init):
    rows = two_blobs()
    rows[:, 1] = np.random.default_rng(1).normal(0, 1000, len(rows))
    assert separates_halves(gmm.fit(rows, n_components=2, init=init), rows)


@SEEDS
def test_parallel_clusters(seed):
    rows = np.random.default_rng(seed).standard_normal((600, 2)) * [30, 0.3]
    rows[300:, 1] += 3
    assert gmm.fit(rows @ [[1, 1], [-1, 1]] / 2**0.5).mixture.n_components == 2


@pytest.mark.parametrize("accelerate", [True, False])
@SEEDS
def test_slow_convergence_is_not_mistaken_for_convergence(seed, accelerate):
    rng = np.random.default_rng(seed)
    rows = np.concatenate([rng.normal(0, 1, 4000), rng.normal(2, 1, 1000)])
    fit = gmm.fit(
        rows, n_components=2, accelerate=accelerate, max_iter=1000 if accelerate else 9000
    )
    truth = gmm.Mixture([0.8, 0.2], [0, 2], [1, 1])
    best = gmm.fit(rows, init=truth, regularization=0, tol=1e-12)
    assert fit.converged
    assert fit.log_likelihood > best.log_likelihood - 0.1


@pytest.mark.parametrize("init", METHODS)
@pytest.mark.parametrize("seed", range(5))
def test_no_start_stays_on_the_saddle(seed, init):
    means = gmm.fit(two_blobs(seed=seed), n_components=2, init=init, seed=seed).mixture.means
    assert_allclose(means, [[0, 0], [8, 8]], atol=0.3)


@pytest.mark.parametrize(
    ("n", "sigma", "step"),
    [(500, 1.5, 1), (20_000, 1.5, 1), (2000, 0.8, 0.1), (900, 4, 5), (500, 0.6, 1), (500, 1, 0.5)],
)
@SEEDS
def test_rounding_makes_no_spikes(seed, n, sigma, step):
    rows = np.random.default_rng(seed).normal(0, sigma, n).round() * step
    assert gmm.fit(rows).mixture.n_components == 1


@SEEDS
def test_a_point_mass_is_fitted_with_bounded_density(seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack(
        [rng.normal(5, 2, 1000) * (np.arange(1000) >= 850), rng.normal(size=1000)]
    )
    mixture = gmm.fit(rows).mixture
    assert mixture.n_components == 2
    assert mixture.weights[0] == pytest.approx(0.85, abs=0.01)
    assert abs(mixture.means[0, 0]) < 0.01
    assert 1e-4 < mixture.variances[0, 0] < 0.15


def test_a_binary_column_is_two_point_masses():
    rng = np.random.default_rng(0)
    mixture = gmm.fit(np.column_stack([rng.random(1000) < 0.3, rng.normal(size=1000)])).mixture
    assert_allclose(mixture.means[:, 0], [0, 1], atol=1e-3)


def test_correlation_survives_missing_cells():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000)
    rows[rng.random(2000) < 0.4, 1] = np.nan
    (matrix,) = gmm.fit(rows).mixture.covariances
    assert matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1]) == pytest.approx(0.9, abs=0.02)


def test_weights_are_frequencies():
    assert gmm.fit([0, 1, 10], [1, 1, 8], n_components=1).mixture.means.item() == pytest.approx(8.1)


@pytest.mark.parametrize("regularization", ["auto", 0, 0.1])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_weighted_em_equals_em_on_repeated_rows(structure, regularization):
    start = random_mixture(0, 3, 2, structure)
    rows, counts = (
        with_gaps(start.sample(100, 0)[0], 0.1),
        np.random.default_rng(0).integers(0, 5, 100),
    )
    options = {"init": start, "regularization": regularization, "max_iter": 5, "tol": 0}
    weighted, repeated = (
        gmm.fit(rows, counts, **options),
        gmm.fit(rows.repeat(counts, 0), **options),
    )
    assert_allclose(weighted.mixture.covariances, repeated.mixture.covariances, rtol=1e-7)
    assert_allclose([*weighted.trace, weighted.bic], [*repeated.trace, repeated.bic], rtol=1e-9)


def test_weights_that_sum_to_one_still_find_the_clusters():
    assert separates_halves(gmm.fit(two_blobs(), np.full(400, 1 / 400)), two_blobs())


def test_a_histogram_fits_like_its_rows():
    values, counts = np.unique(two_blobs(2000, 1).round(), return_counts=True)
    assert_allclose(gmm.fit(values, counts).mixture.means, [[0], [8]], atol=0.1)


def test_the_order_of_rows_changes_nothing():
    rows = random_mixture(3, 5, 3, apart=3).sample(1000, 0)[0]
    first, second = gmm.fit(rows), gmm.fit(np.random.default_rng(0).permutation(rows))
    assert_allclose(first.mixture.means, second.mixture.means, atol=1e-9)
    assert (np.diff(first.mixture.means[:, 0]) > 0).all()


@pytest.mark.parametrize("structure", [*STRUCTURES, "auto"])
@pytest.mark.parametrize(
    "rows", [two_blobs(5, 40), [[1.0, 2.0]], [[3.0, 0.0]] * 50, [[0, 1], [1, 0]]]
)
def test_too_little_data_still_gives_a_usable_fit(rows, structure):
    fit = gmm.fit(rows, covariance_type=structure)
    assert np.isfinite([fit.bic, *fit.mixture.score(np.add(rows, 1)).log_density]).all()


def test_as_many_components_as_distinct_rows():
    mixture = gmm.fit([[0, 0], [1, 5], [2, 3]] * 20, n_components=3).mixture
    assert_allclose(mixture.means, [[0, 0], [1, 5], [2, 3]], atol=1e-3)


def test_a_narrow_cluster_keeps_its_width_beside_a_broad_one():
    rows = two_blobs(300, 1, apart=1000.0) * np.repeat([1e-2, 1e3], 300)[:, None]
    assert_allclose(np.sqrt(gmm.fit(rows).mixture.variances), [[1e-2], [1e3]], rtol=0.15)


def test_the_thread_count_changes_nothing():
    rows = with_gaps(random_mixture(0, 3, 24, apart=1).sample(30_000, 0)[0], 0.001)
    fits = []
    for count in (1, 3):
        gmm.set_threads(count)
        fits.append(gmm.fit(rows, n_components=3))
    gmm.set_threads(None)
    assert fits[0].trace == fits[1].trace
    assert_array_equal(fits[0].mixture.covariances, fits[1].mixture.covariances)


@pytest.mark.parametrize("kind", [np.int64, np.uint8, np.float32, np.float16, ">f8", object])
def test_any_numeric_type_is_computed_in_float64(kind):
    rows = (two_blobs() * 10 + 60).round()
    assert gmm.fit(rows.astype(kind)).trace == gmm.fit(rows).trace


def test_a_mixed_table_is_clustered_by_both_kinds_of_column():
    rng = np.random.default_rng(0)
    odds = {0: [0.8, 0.15, 0.05], 1: [0.05, 0.15, 0.8]}
    colours = np.concatenate([rng.choice(list("abc"), 1000, p=odds[half]) for half in (0, 1)])
    table = pd.DataFrame({"colour": colours, "size": two_blobs(1000, 1, apart=4)[:, 0]})
    mixture = gmm.fit(table).mixture
    assert_allclose(mixture.categories[0][:, :3], list(odds.values()), atol=0.04)
    seen, unseen = mixture.score(pd.DataFrame({"size": 0.0, "colour": ["c", "new"]})).log_density
    assert -30 < unseen < seen


def test_a_purely_categorical_table():
    rng = np.random.default_rng(0)
    answers = rng.random((1000, 8)) < np.repeat([0.1, 0.85], 500)[:, None]
    table = pd.DataFrame(np.where(answers, "yes", "no"))
    assert separates_halves(gmm.fit(table), table)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([1, 1, 2, 2], {"n_components": 3}, "only 2 distinct rows; lower it"),
        ([[1, 2]] * 5, {"regularization": 0}, "singular.*Use regularization"),
        ([], {}, "no rows"),
        ([[1, 2], [3]], {}, "row 1 has 1 columns; expected 2"),
        ([[1, 2], [3, "x"]], {}, "row 1, column 'x1': 'x' is not a number"),
        ([[1, 2], [np.inf, 3]], {}, "row 1, column 'x0': infinity"),
        ([[1, None], [2, None]], {}, "column 'x1' has no values"),
        ([1, 2, 1e200], {}, "rescale it"),
        ([1, 2], {"sample_weight": [1, -1]}, "row 1: sample_weight"),
        ([1, 2], {"sample_weight": [0, 0]}, "every weight is zero"),
        ([1, 2], {"n_component": 2}, "n_component: unknown option"),
        ([1, 2], {"n_components": 0}, "n_components: .* greater than or equal to 1"),
        ([[1, 2]], {"init": gmm.Mixture([1], [0], [1])}, "init: .* columns"),
        ([1, 2], {"init": gmm.Mixture([1], [0], [1]), "n_components": 2}, "init has 1 comp"),
        ([1, 2], {"prior": {"scale": [-1]}}, "positive definite"),
    ],
)
def test_errors_name_the_cause(rows, options, message):
    with pytest.raises(gmm.GMMError, match=message):
        gmm.fit(rows, **options)


@pytest.mark.parametrize("options", [{}, {"n_components": 3}, {"covariance_type": "tied"}])
@pytest.mark.parametrize("d", [2, 9])
def test_clusters_a_billion_deviations_apart(d, options):
    rng = np.random.default_rng(d)
    rows = rng.normal(size=(600, d)) + 1e9 * rng.normal(size=(3, d)).repeat(200, axis=0)
    assert_allclose(gmm.fit(rows, **options).mixture.variances, np.ones((3, d)), rtol=0.35)
