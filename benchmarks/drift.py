"""How often `drift` alarms: on batches without drift, and on batches with each kind of it."""

import argparse

import numpy as np

import gmm
from benchmarks.planted import planted

LEVEL, BATCH = 0.01, 5000
KINDS = gmm.Schema(("a", "b", "kind"), {"kind": tuple("pqrstu")})


def mixed(d, separation=8):
    def population(rng):
        truth = planted(rng, 3, d, separation)
        return lambda n: truth.sample(n, rng)[0]

    return population


def changed(change, base=None):
    def population(rng):
        draw = (base or mixed(4))(rng)
        return lambda n: change(draw(n), rng)

    return population


def with_gaps(rows, rng, share=0.2):
    rows[:, 1:][rng.random(rows[:, 1:].shape) < share] = np.nan
    return rows


def with_kinds(rows, rng):
    return np.column_stack(
        [rows[:, :2], rng.geometric(0.4 + 0.3 * (rows[:, 0] > 0)).clip(1, 6) - 1]
    )


def by_customer(rows, rng):
    return rows[np.arange(len(rows)) // 20] + rng.normal(0, 0.05, rows.shape)


def heavy_tailed(rows, rng):
    return rng.normal(size=rows.shape) / np.sqrt(rng.chisquare(3, (len(rows), 1)))


# What the rows are like, how many train, and any options.
STEADY = {
    "50 training rows": (mixed(2), 50, {}),
    "300 training rows, 20 columns": (mixed(20), 300, {}),
    "3,000 training rows": (mixed(4), 3000, {}),
    "overlapping, too many components": (mixed(8, 2), 400, {"n_components": 6}),
    "diagonal model of correlated rows": (mixed(4), 1000, {"covariance_type": "diag"}),
    "whole numbers": (changed(lambda rows, rng: rows.round(), mixed(2)), 500, {}),
    "zeros": (changed(lambda rows, rng: np.maximum(rows, 0)), 500, {}),
    "skewed": (changed(lambda rows, rng: np.exp(rows / 2)), 500, {}),
    "heavy tails, one component": (changed(heavy_tailed), 500, {"n_components": 1}),
    "20% gaps": (changed(with_gaps), 500, {}),
    "categories": (changed(with_kinds), 500, {"schema": KINDS}),
    "yes or no": (
        changed(lambda rows, rng: rng.random(rows.shape) < 0.2, mixed(8)),
        5000,
        {"n_components": 6},
    ),
    "100 customers": (changed(by_customer), 2000, {"groups": np.arange(2000) // 20}),
}


def normal(rng, n, d=4):
    return rng.normal(size=(n, d)) + 8 * (rng.random((n, 1)) < 0.5)


def replaced(rows, new):
    return np.vstack([new, rows[len(new) :]])


# The batch, made from normal rows, and whether the report names the change.
DRIFTING = {
    "one column moves 0.5 σ": (
        lambda rows, rng: rows + np.array([0.5, 0, 0, 0]),
        lambda found: [shift.feature for shift in found.features] == ["x0"],
    ),
    "shares go from 50% to 62%": (
        lambda rows, rng: replaced(rows, rng.normal(size=(1200, 4))),
        lambda found: bool(found.components),
    ),
    "a correlation goes from 0 to 0.6": (
        lambda rows, rng: (
            rows @ np.array([[1, 0.6, 0, 0], [0, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
            - np.outer(rows.mean(axis=1) > 4, [0, 3.2, 0, 0])
        ),
        lambda found: found.correlations and found.correlations[0].features == ["x0", "x1"],
    ),
    "3% of cells go missing": (
        lambda rows, rng: with_gaps(rows, rng, 0.03),
        lambda found: len(found.features) == 3,
    ),
    "a group of 2%, 6 σ away": (
        lambda rows, rng: replaced(rows, rng.normal([6, 0, 0, 0], 0.5, (100, 4))),
        lambda found: len(found.groups) == 1 and abs(found.groups[0].size - 100) <= 10,
    ),
    "2% scattered outliers, which are no group": (
        lambda rows, rng: replaced(rows, rng.uniform(-15, 25, (100, 4))),
        lambda found: not found.groups,
    ),
}


def false_alarms(population, n_training, options, seeds):
    """By batch size. Each model is tested once a size, so that trials are independent."""
    alarms = np.zeros(3)
    for seed in range(seeds):
        draw = population(np.random.default_rng(seed))
        detector = gmm.Detector.fit(draw(n_training), **options)
        alarms += [detector.drift(draw(n), LEVEL).drifted for n in (40, 1000, 50_000)]
    return alarms / seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    print("| No drift | Alarms: 40 rows | 1,000 | 50,000 | At most |\n|---|---|---|---|---|")
    for name, case in STEADY.items():
        rates = " | ".join(f"{rate:.1%}" for rate in false_alarms(*case, seeds))
        print(f"| {name} | {rates} | {LEVEL:.0%} |", flush=True)

    print(f"\n| Drift in {BATCH:,} rows, after 2,000 | Alarms | Named |\n|---|---|---|")
    rng = np.random.default_rng(0)
    detectors = [gmm.Detector.fit(normal(rng, 2000)) for _ in range(seeds)]
    for name, (change, named) in DRIFTING.items():
        reports = [each.drift(change(normal(rng, BATCH), rng), LEVEL) for each in detectors]
        alarms = np.mean([report.drifted for report in reports])
        print(f"| {name} | {alarms:.0%} | {np.mean([bool(named(r)) for r in reports]):.0%} |")


if __name__ == "__main__":
    main()
