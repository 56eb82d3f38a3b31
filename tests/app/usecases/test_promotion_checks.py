import numpy as np
import pytest

import gmm
from app.usecases.promotion_checks import lost_rows, lost_values
from tests.support.data import two_blobs

KINDS = gmm.Schema(("size", "kind", "fee"), {"kind": ("a", "b", "c")})


def export(n=900, seed=1):
    """Three clusters far apart, sorted, with a level for each and a fee that is mostly zero."""
    rng, kind = np.random.default_rng(seed), np.arange(n) * 3 // n
    fee = rng.exponential(size=n) * (rng.random(n) < 0.2)
    return np.column_stack([50 * kind + rng.normal(size=n), kind, fee])


def fit(rows, schema=KINDS, n_components=1):
    return gmm.Detector.fit(rows, schema=schema, n_components=n_components)


@pytest.fixture(scope="module")
def live():
    return fit(export(seed=0))


def held_back(live, new):
    return lost_rows(live, new) or lost_values(live, new)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (export()[::30], "30 independent rows where the live version has 900"),
        (export()[:300], "a value of size that it never saw"),
        (export() * [1, 1, 0], "fee has become constant"),
        (export() * [1, 0, 1], "kind has become constant"),
        (np.where((np.arange(900) % 5 > 0)[:, None], [1, 1, np.nan], 1) * export(), "missing"),
    ],
    ids=["few rows", "cut short", "constant number", "constant level", "missing"],
)
def test_a_broken_export_is_named(live, rows, reason):
    assert reason in held_back(live, fit(rows))


def test_the_loss_of_one_of_two_clusters_is_named():
    both, one = fit(two_blobs(), None, 2), fit(two_blobs(seed=1)[:200], None)
    assert "never saw" in held_back(both, one)


def test_levels_are_lost_by_name(live):
    renamed = gmm.Schema(KINDS.features, {"kind": ("c", "d", "e")})
    assert "67% of the live version's rows" in held_back(live, fit(export(), renamed))


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_refinement_on_fewer_rows_passes(live, seed):
    assert held_back(live, fit(export(120, seed), n_components=3)) is None


def test_the_scale_of_the_weights_does_not_count(live):
    shares = np.full(900, 1 / 900)
    assert held_back(live, gmm.Detector.fit(export(), shares, schema=KINDS, n_components=1)) is None


def test_small_samples_of_one_source_pass():
    rng = np.random.default_rng(0)
    fits = [fit(np.c_[rng.normal(size=30), rng.random((30, 10)) < 0.08], None) for _ in range(20)]
    assert not any(map(held_back, fits, fits[1:]))


def test_a_small_share_of_many_rows_is_enough():
    assert held_back(fit(export(20_000)), fit(export(600))) is None
