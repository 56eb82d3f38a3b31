import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gmm


def textbook(weights, means, covariances, row):
    """The row's log joint densities, and by component its filled row and their covariance."""
    m, o = np.isnan(row), ~np.isnan(row)
    joint, filled, spread = np.log(weights), means.copy(), np.zeros(covariances.shape)
    for k, (mean, full) in enumerate(zip(means, covariances, strict=True)):
        slopes = full[m][:, o] @ np.linalg.inv(full[o][:, o])
        filled[k, o], filled[k, m] = row[o], mean[m] + slopes @ (row[o] - mean[o])
        spread[k][np.ix_(m, m)] = full[m][:, m] - slopes @ full[o][:, m]
        joint[k] += multivariate_normal(mean[o], full[o][:, o]).logpdf(row[o]) if o.any() else 0
    return joint, filled, spread


@pytest.mark.parametrize(("k", "d", "tied"), [(1, 1, False), (3, 2, True), (9, 13, False)])
def test_any_number_of_missing_cells_gives_the_textbook_answer(k, d, tied):
    rng = np.random.default_rng(d)
    units = 10.0 ** rng.integers(-1, 2, d)
    roots = rng.normal(size=(1 if tied else k, d, 2 * d)) * units[:, None]
    covariances = np.broadcast_to(roots @ roots.mT, (k, d, d))
    weights, means = rng.dirichlet(np.ones(k)), rng.normal(size=(k, d)) * units
    given = (covariances[0], "tied") if tied else (covariances, "full")
    mixture = gmm.Mixture(weights, means, *given)
    rows = mixture.sample(d + 1, seed=0)[0]
    for m, row in enumerate(rows):
        row[rng.permutation(d)[:m]] = np.nan

    cases = (textbook(weights, means, covariances, row) for row in rows)
    joint, filled, spread = map(np.array, zip(*cases, strict=True))
    log_density = logsumexp(joint, axis=1)
    shares = np.exp(joint - log_density[:, None])
    np.testing.assert_allclose(mixture.score(rows).log_density, log_density, atol=1e-9)

    mean = np.einsum("nk,nkd->nd", shares, filled)
    variances = spread.diagonal(axis1=2, axis2=3) + (filled - mean[:, None]) ** 2
    imputed, deviations = mixture.impute(rows)
    np.testing.assert_allclose(imputed, mean)
    np.testing.assert_allclose(
        deviations, np.sqrt(np.einsum("nk,nkd->nd", shares, variances)), atol=1e-9
    )

    centred = filled - means
    squares = np.einsum("nk,nkij->kij", shares, spread + centred[..., None] * centred[..., None, :])
    np.testing.assert_allclose(mixture.statistics(rows).squares, squares, rtol=1e-7)


def test_kernels_cached_for_another_vector_width_are_not_loaded(tmp_path):
    (tmp_path / "width.py").write_text(
        "import sys\n"
        "from llvmlite import binding\n"
        "features = binding.get_host_cpu_features()\n"
        "features['avx512f'] = sys.argv[1] == 'wide'\n"
        "binding.get_host_cpu_features = lambda: features\n"
        "from gmm.kernels.jit import entry\n"
        "from gmm.kernels.simd import NARROW\n"
        "@entry()\n"
        "def width():\n"
        "    return NARROW\n"
        "print(width())\n"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    widths = [
        subprocess.check_output([sys.executable, tmp_path / "width.py", host], env=environment)
        for host in ("wide", "narrow")
    ]
    assert list(map(int, widths)) == [8, 4]
