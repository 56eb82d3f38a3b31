"""How often, and how fast, default fits are right, on fresh planted mixtures.

Arguments name the parts to run, such as `optima`; without any, all run.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import gmm
from benchmarks.planted import planted
from benchmarks.timing import header, row
from gmm.data.rows import Rows

rng = np.random.default_rng()


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def optima(count=200, n=8000):
    results = []
    for _ in range(count):
        k, d = rng.integers(5, 21), rng.integers(2, 17)
        truth = planted(rng, k, d, rng.choice([4, 6, 9, 14, 25]))
        X = truth.sample(n, rng)[0]
        best = gmm.fit(X, init=truth, regularization=1e-9).log_likelihood / n
        fit, ours = timed(gmm.fit, X, n_components=k)
        peer, theirs = timed(GaussianMixture(k, n_init=10).fit, X)
        results.append(
            [best - fit.log_likelihood / n < 0.005, best - peer.score(X) < 0.005, ours, theirs]
        )
    right, peer_right, ours, theirs = np.mean(results, axis=0)
    measure = f"{count} planted mixtures; right in {right:.0%} (target 95%), peer {peer_right:.0%}"
    row(measure, ours, theirs, "scikit-learn, 10 starts", "2x; aim 5x")


class Counted(gmm.Partitioned):
    """Rows that note the likelihood of every pass over them."""

    def __init__(self, X):
        self.rows, self.passes = Rows.of(X, None), []
        self.schema = self.rows.schema

    def map(self, work):
        return self.rows.map(work)

    def derive(self, change):
        return change(self.rows)

    def statistics(self, mixture):
        self.passes.append((statistics := self.rows.statistics(mixture)).log_likelihood)
        return statistics


def acceleration(count=20, n=5000):
    """Passes until 0.05 nats short of where textbook EM ends, where that takes it 200 or more."""
    ratios = []
    while len(ratios) < count:
        truth = planted(rng, rng.integers(2, 5), rng.integers(1, 4), 1.5)
        X = truth.sample(n, rng)[0]
        start = gmm.fit(X, n_components=truth.n_components, init="kmeans", max_iter=1).mixture
        slow, fast = Counted(X), Counted(X)
        goal = (
            gmm.fit(slow, init=start, accelerate=False, tol=1e-7, max_iter=20_000).log_likelihood
            - 0.05
        )
        gmm.fit(fast, init=start, tol=1e-7, max_iter=20_000)
        needed = [np.argmax(np.append(each.passes, np.inf) >= goal) + 1 for each in (slow, fast)]
        if needed[0] >= 200:
            ratios.append(needed[0] / needed[1] if max(fast.passes) >= goal else 0)
    median, reached = np.median(ratios), np.mean(np.array(ratios) >= 5)
    measure = f"Fewer passes than textbook EM, median of {count}; {reached:.0%} reach 5x"
    print(f"| {measure} | | | {median:.1f}x | 5x |")


def large(n=1_000_000):
    X = planted(rng, 8, 16, 25).sample(n, rng)[0]
    fit, ours = timed(gmm.fit, X, n_components=8)
    peer, theirs = timed(GaussianMixture(8).fit, X)
    tracemalloc.start()
    gmm.fit(X, n_components=8)
    extra = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    lead = fit.log_likelihood / n - peer.score(X)
    measure = f"Default fit, {n:,} × 16, K = 8; {lead:+.2g} nats a row, {extra:.2f}x extra memory"
    row(measure, ours, theirs, "scikit-learn", "5x; aim 10x")


def training():
    gmm.set_threads(2)
    for n, target in [(5000, "2 s"), (1_000_000, "30 s")]:
        clusters = planted(rng, 8, 16, 8).sample(n, rng)[0]
        curved = np.tanh(rng.standard_normal((n, 3)) @ rng.standard_normal((3, 16)))
        curved += 0.05 * rng.standard_t(4, curved.shape)
        for name, X in [
            ("8 clusters", clusters),
            ("skewed", np.exp(clusters / 2)),
            ("curved", curved),
        ]:
            detector, ours = timed(gmm.Detector.fit, X)
            k = detector.mixture.n_components
            row(f"`Detector.fit`, two cores, {n:,} × 16, {name} (K = {k})", ours, target=target)


def main():
    warnings.simplefilter("ignore")  # the peer does not always converge
    gmm.warm_up()
    gmm.set_threads(1)
    header()
    with threadpool_limits(1):
        for part in (optima, acceleration, large, training):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()


if __name__ == "__main__":
    main()
