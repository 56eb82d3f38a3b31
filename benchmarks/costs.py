"""The costs by which the service admits work, beside what that work then takes."""

import time
import tracemalloc
from functools import partial

import numpy as np

import gmm
from app import costs, tables
from app.settings import Settings
from app.store.documents import Origin
from app.store.registry import LoadedModel
from app.telemetry.counters import Counters
from app.telemetry.metrics import Metrics
from app.usecases.analysis import Analyzer, DriftOptions, SampleOptions
from app.usecases.scoring import Scoring
from benchmarks import load
from benchmarks.load import print_header, print_row

SHAPES = [(2, 2, 100_000), (16, 8, 30_000), (60, 4, 4000), (200, 1, 400)]  # d, K, rows


def measured(work):
    """Declared and taken, the CPU seconds and the peak memory."""
    declared = []
    token = costs.meter.set(lambda *cost: declared.append(cost))
    started = time.process_time()
    work()
    seconds = time.process_time() - started
    costs.meter.reset(token)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    nbytes, expected = np.sum(declared, axis=0)
    return f"{1e3 * expected:.0f} / {1e3 * seconds:.0f}", f"{nbytes / 1e6:.0f} / {peak / 1e6:.0f}"


def main():
    gmm.set_threads(1)
    gmm.warm_up()
    rng, settings = np.random.default_rng(), Settings()
    scoring, analyzer = Scoring(settings, Metrics(Counters())), Analyzer(settings)
    print_header("d, K", "Missing", "Work", "Declared / taken, ms", "Declared / taken, MB")
    for d, k, n in SHAPES:
        rows = 4 * rng.normal(size=(k, d))[rng.integers(k, size=n + 2000)]
        rows += rng.normal(size=rows.shape)
        detector = gmm.Detector.fit(rows[:2000], n_components=k, covariance_type="full")
        model = LoadedModel("bench", 1, detector, Origin())
        for share in (0, 0.1, 0.6):
            points = np.where(rng.random((n, d)) < share, np.nan, rows[2000:])
            scoring.explain(model, points[:2])
            works = {
                "score": partial(scoring.scores, model, points),
                "explain": partial(scoring.explain, model, points[: n // 50]),
                "impute": partial(analyzer.impute, model, points),
                "drift": partial(analyzer.drift, model, points, DriftOptions()),
            }
            if not share:
                upload = tables.read(load.as_npy(points).body, "application/x-npy")
                works["compare"] = partial(analyzer.compare, model, model, upload)
                works["sample"] = partial(analyzer.sample, model, SampleOptions(n=n))
            for name, work in works.items():
                print_row(f"{d}, {k}", f"{share:.0%}", name, *measured(work))


if __name__ == "__main__":
    main()
