"""The library's speed on fresh random inputs, beside scikit-learn and ONNX Runtime, on one core.

Arguments name the parts to run, such as `iterations`; without any, all run.
"""

import json
import sys
import time
import warnings

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

import gmm
from benchmarks.peers import onnx_session
from benchmarks.planted import planted
from benchmarks.timing import header, row, seconds

rng = np.random.default_rng()


def problem(n, d, k, structure="full", separation=2):
    """The default separation makes clusters overlap, so that no row can be skipped."""
    mixture = planted(rng, k, d, separation, structure)
    return mixture, mixture.sample(n, rng)[0]


def with_gaps(X, share=0.1):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def our_iteration(mixture, X, schema=None, steps=12, **more):
    """The time between reports of progress: one E-step and one M-step."""
    times = []
    options = {"regularization": 0, "accelerate": False, "tol": 0, "max_iter": steps, **more}
    gmm.fit(
        X,
        schema=schema,
        init=mixture,
        progress=lambda *_: times.append(time.perf_counter()),
        **options,
    )
    return np.diff(times).min()


def oracle(mixture):
    model = GaussianMixture(mixture.n_components, covariance_type=mixture.covariance_type)
    model.weights_, model.means_ = mixture.weights, mixture.means
    if mixture.structure.diagonal:
        model.precisions_cholesky_ = mixture.covariances**-0.5
    else:
        model.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(mixture.covariances)).mT
    model.covariances_ = mixture.covariances
    return model


def their_iteration(mixture, X):
    def step():
        model = oracle(mixture)
        model._m_step(X, model._e_step(X)[1])

    return seconds(step, budget=0.7)


def iterations():
    for n, d, k, structure, target in [
        (1_000_003, 2, 4, "full", "20x"),
        (1_000_003, 3, 5, "full", "20x"),
        (200_003, 16, 8, "full", "8x"),
        (200_003, 17, 7, "full", "8x"),
        (100_003, 31, 15, "full", "5x"),
        (100_003, 33, 15, "full", "5x"),
        (20_003, 127, 7, "full", "3x"),
        (200_000, 32, 16, "tied", "4x"),
        (200_000, 32, 16, "diag", "4x"),
        (200_000, 32, 16, "spherical", "4x"),
        (1_000_000, 1, 3, "full", "1x"),
        (200_000, 16, 1, "full", "1x"),
        (50_000, 8, 256, "full", "1x"),
        (10_000, 512, 2, "full", "1x"),
        (300, 2, 2, "full", "1x"),
    ]:
        mixture, X = problem(n, d, k, structure)
        ours, theirs = our_iteration(mixture, X), their_iteration(mixture, X)
        row(
            f"EM iteration, {structure}, {n:,} × {d}, K = {k}", ours, theirs, "scikit-learn", target
        )

    mixture, X = problem(200_000, 16, 8)
    for name, rows in [
        ("float32", X.astype(np.float32)),
        ("strided", np.repeat(X, 2, axis=1)[:, ::2]),
    ]:
        ours, theirs = our_iteration(mixture, rows), their_iteration(mixture, rows)
        row(f"EM iteration, 200,000 × 16, {name}", ours, theirs, "scikit-learn", "1x")
    complete = our_iteration(mixture, X)
    row(
        "The same, 10% of cells missing",
        our_iteration(mixture, with_gaps(X)),
        complete,
        "complete",
        "0.1x",
    )
    tables = {16 + j: rng.dirichlet(np.ones(11), 8) for j in range(4)}
    mixed = gmm.Mixture(**mixture.to_dict() | {"categories": tables})
    ours = our_iteration(mixed, mixed.sample(200_000)[0], mixed.schema)
    row("The same, with 4 categorical columns", ours, complete, "numeric")

    mixture, X = problem(20_000, 128, 8)
    square = rng.standard_normal((1500, 1500))
    peak = 2 * 1500**3 / seconds(lambda: square @ square)
    ours = seconds(lambda: mixture.score(X))
    measure = f"Scoring 20,000 × 128, against its flops at BLAS's {peak / 1e9:.0f} GFLOP/s"
    row(measure, ours, 20_000 * 8 * 128 * 129 / peak, "BLAS")


def variational():
    for n, d, k in [(1_000_003, 3, 5), (200_003, 17, 10)]:
        mixture, X = problem(n, d, k)
        peer = BayesianGaussianMixture(n_components=k, init_params="random", max_iter=1).fit(X)
        theirs = seconds(lambda X=X, peer=peer: peer._m_step(X, peer._e_step(X)[1]))
        ours = our_iteration(mixture, X, method="variational")
        row(f"Variational iteration, {n:,} × {d}, K = {k}", ours, theirs, "scikit-learn", "4x")
    _, X = problem(50_000, 9, 5, separation=8)
    ours, theirs = (
        seconds(lambda kind=kind: kind(n_components=10).fit(X))
        for kind in (gmm.sklearn.BayesianGaussianMixture, BayesianGaussianMixture)
    )
    row("Default variational fit, 50,000 × 9, K ≤ 10", ours, theirs, "scikit-learn", "4x")


def scoring():
    mixture, X = problem(100_000, 16, 8)
    session = onnx_session(mixture.weights, mixture.means, mixture.covariances)
    for n, target in [(1, "5x"), (1000, "4x"), (100_000, "4x")]:
        ours = seconds(lambda rows=X[:n]: mixture.score(rows))
        theirs = seconds(lambda feed={"X": X[:n]}: session.run(None, feed))
        row(f"`Mixture.score`, {n:,} × 16, K = 8", ours, theirs, "ONNX Runtime", target)
    ours, theirs = (
        seconds(lambda: mixture.sample(100_000)),
        seconds(lambda: oracle(mixture).sample(100_000)),
    )
    row("`sample`, 100,000 × 16", ours, theirs, "scikit-learn", "1x")


def two_threads():
    mixture, X = problem(1_000_000, 16, 8)
    for name, work in [
        ("EM iteration", lambda: our_iteration(mixture, X)),
        ("`Mixture.score`", lambda: seconds(lambda: mixture.score(X), budget=1)),
    ]:
        one = work()
        gmm.set_threads(2)
        row(f"{name}, 1,000,000 × 16, two threads", work(), one, "one thread", "1.8x")
        gmm.set_threads(1)


def selection():
    _, X = problem(5000, 16, 8, separation=8)
    theirs = seconds(lambda: min(GaussianMixture(k).fit(X).bic(X) for k in range(1, 13)))
    row(
        "Choosing K by BIC, 5,000 × 16",
        seconds(lambda: gmm.fit(X)),
        theirs,
        "scikit-learn, K ≤ 12",
        "1x",
    )


def default_fits():
    for n, d, k, target in [(300, 2, 2, ""), (20_000, 128, 8, "2x"), (50_000, 8, 256, "2x")]:
        _, X = problem(n, d, k, separation=12)
        fits, peer = [], GaussianMixture(k)
        ours = seconds(lambda X=X, k=k, fits=fits: fits.append(gmm.fit(X, n_components=k)))
        theirs = seconds(lambda X=X, peer=peer: peer.fit(X))
        lead = fits[0].log_likelihood / n - peer.score(X)
        measure = f"Default fit, {n:,} × {d}, K = {k}; {lead:+.2g} nats a row"
        row(measure, ours, theirs, "scikit-learn, one start", target)


def detection():
    _, X = problem(15_000, 16, 8, separation=8)
    train, X, gappy = X[:5000], X[5000:], with_gaps(X[5000:])
    detector, forest = gmm.Detector.fit(train), IsolationForest().fit(train)
    for n in (1, 10_000):
        ours = seconds(lambda rows=X[:n]: detector.score(rows))
        theirs = seconds(lambda rows=X[:n]: forest.score_samples(rows))
        row(f"`Detector.score`, {n:,} × 16", ours, theirs, "IsolationForest", "1x")
    row("The same, 10% of cells missing", seconds(lambda: detector.score(gappy)))
    imputer = KNNImputer().fit(train)
    ours, theirs = (
        seconds(lambda: detector.impute(gappy)),
        seconds(lambda: imputer.transform(gappy)),
    )
    row("`impute`, 10,000 × 16", ours, theirs, "KNNImputer", "1x")
    for n in (1, 1000):
        row(f"`explain`, {n:,} × 16", seconds(lambda rows=X[:n]: detector.explain(rows)))
    row("`drift`, 10,000 × 16", seconds(lambda: detector.drift(X)))
    row("`update`, 10,000 × 16", seconds(lambda: detector.update(X)))
    stored = json.loads(json.dumps(detector.to_dict()))
    row("`to_dict`", seconds(detector.to_dict))
    row("`from_dict`", seconds(lambda: gmm.Detector.from_dict(stored)))


def main():
    warnings.simplefilter("ignore")  # the peer's short runs do not converge
    gmm.warm_up()
    gmm.set_threads(1)
    header()
    with threadpool_limits(1):
        parts = (iterations, variational, scoring, two_threads, selection, default_fits, detection)
        for part in parts:
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()


if __name__ == "__main__":
    main()
