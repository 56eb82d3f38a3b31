import numpy as np
import pytest

import gmm
from gmm.model import covariance, structures
from tests.support.mixtures import random_mixture

CRITERIA = ["heldout", "bic", "aic", "icl", "silhouette", "js"]


def three_blobs(seed):
    centres = np.array([[0, 0], [9, 0], [4, 8]])
    return centres.repeat(300, axis=0) + np.random.default_rng(seed).standard_normal((900, 2))


@pytest.mark.parametrize("sizes", ["auto", [1, 2, 3, 5]])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_finds_three_blobs(criterion, sizes):
    options = {"n_components": sizes, "criterion": criterion}
    chosen = [
        gmm.fit(three_blobs(seed), covariance_type=structure, **options).mixture.n_components
        for seed, structure in enumerate([None, "full", "full"])
    ]
    assert min(chosen) == 3
    assert criterion == "aic" or max(chosen) == 3  # AIC is not consistent


@pytest.mark.parametrize("k", [1, 5, 7, 11, 17])
def test_an_open_search_finds_the_planted_size(k):
    rows = random_mixture(k, k, 6, apart=5).sample(400 * k, 0)[0]
    assert gmm.fit(rows).mixture.n_components == k


@pytest.mark.parametrize("structure", structures.candidates("auto"), ids=lambda each: each.name)
def test_the_planted_structure_is_chosen(structure):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3, 3)))[0]
    free = axes * np.array([[1, 1.5, 2], [0.1, 4, 30], [0.02, 0.04, 1]])[:, None] @ axes.mT
    blocks = covariance.variances(free) if structure.diagonal else free
    blocks = structure.project(structure.pool(blocks), np.full(3, 1 / 3))
    truth = gmm.Mixture(
        [1 / 3] * 3, 40 * np.eye(3), structure.from_blocks(blocks, 3), structure.name
    )
    mixture = gmm.fit(truth.sample(3000, 0)[0], covariance_type="auto").mixture
    assert (mixture.n_components, mixture.covariance_type) == (3, structure.name)


def test_the_table_lists_each_candidate():
    fit = gmm.fit(three_blobs(0), n_components=[4, 2, 3], init="kmeans")
    assert [(row.n_components, row.chosen) for row in fit.candidates] == [
        (2, False),
        (3, True),
        (4, False),
    ]
    assert min(row.value for row in fit.candidates) == pytest.approx(fit.bic, abs=0.1)
