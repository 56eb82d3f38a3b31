import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmm
from gmm.data.columns import Columns
from gmm.data.rows import Rows
from gmm.fitting.em import State, iterate
from gmm.fitting.regularization import Regularizer
from gmm.options import Prior
from tests.support.data import two_blobs
from tests.support.mixtures import STRUCTURES, random_mixture, with_gaps


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(
    ("strength", "prior"),
    [(0, None), ("auto", None), (0.2, None), (0, Prior(weight_concentration=4, mean_precision=3))],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_falls(seed, strength, prior, structure, accelerate):
    values = with_gaps(random_mixture(seed, 3, 3).sample(300, 0)[0], 0.1 * seed)
    if strength:  # brings in the variance floor and a categorical column
        values = np.column_stack([values, values[:, 0] > 0, np.digitize(values[:, 1], [-1, 1])])
    names = gmm.Schema.unnamed(values.shape[1]).features
    rows = Rows(values, gmm.Schema(names, {"x4": "abc"} if strength else {}))
    start = random_mixture(seed + 9, 3, 4 if strength else 3, structure, apart=0.5).to_dict()
    start = gmm.Mixture(**start | {"categories": {4: np.full((3, 4), 0.25)} if strength else {}})
    objective = Regularizer(Columns.of(rows), strength, prior).objective(
        rows.statistics(start), start.structure
    )
    steps = iterate(State.at(start, rows, objective), rows, objective, accelerate)
    assert min(gain for _, gain, _ in itertools.islice(steps, 25)) > -1e-12


def test_acceleration_needs_a_fifth_of_the_passes(monkeypatch):
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(0, 1, 4000), rng.normal(2, 1, 1000)])
    options = {"init": gmm.Mixture([0.5, 0.5], [-0.5, 1.3], [1, 1]), "regularization": 0}
    passes, statistics = [], Rows.statistics
    monkeypatch.setattr(Rows, "statistics", lambda *given: passes.append(1) or statistics(*given))
    fast = gmm.fit(rows, **options)
    slow = gmm.fit(rows, accelerate=False, tol=0, max_iter=5 * len(passes), **options)
    assert fast.converged
    assert fast.log_likelihood > slow.log_likelihood


def test_a_start_near_a_saddle_is_not_called_converged_there():
    start = gmm.Mixture([0.5, 0.5], [3.9, 4.1], [17, 17])
    fit = gmm.fit(two_blobs(d=1), init=start)
    assert fit.converged
    assert_allclose(np.sort(fit.mixture.means.ravel()), [0, 8], atol=0.3)


def test_the_likelihood_is_that_of_the_returned_mixture():
    fit = gmm.fit(two_blobs(apart=2), n_components=3, max_iter=2, tol=0)
    assert len(fit.trace) == 3
    assert fit.log_likelihood == pytest.approx(
        fit.mixture.score(two_blobs(apart=2))[0].sum(), rel=1e-12
    )


def test_progress_can_stop_a_fit():
    def cancel(stage, iteration, log_likelihood):
        if stage == "fit":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gmm.fit(two_blobs(), progress=cancel)
