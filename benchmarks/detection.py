"""Detection on labelled sets with default options, beside kNN and IsolationForest.

    python -m benchmarks.detection DATA [ranking] [servers] [training] [scoring]

DATA holds adbench/*.npz (Han et al. 2022; keys X and y, where 1 is an anomaly) and
servers/*.parquet (Li et al. 2021). To measure another release, run this file by its path with that
release's tree in PYTHONPATH.
"""

import argparse
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gmm


def adbench(folder):
    for path in sorted(folder.glob("adbench/*.npz")):
        with np.load(path) as data:
            yield path.stem, data["X"], data["y"]


def hosts(folder):
    """Each host's name, training rows, test rows and test labels."""
    for path in sorted(folder.glob("servers/*.parquet")):
        yield path.stem, *halves(pd.read_parquet(path))


def halves(frame):
    train, test = (frame[frame.split == name] for name in ("train", "test"))
    return *(x.drop(columns=["label", "split"]) for x in (train, test)), test.label.to_numpy()


def split(X, y, clean, seed):
    """Train on half of the normal rows, or of all rows; test on the rest, stratified if capped."""
    rng = np.random.default_rng(seed)
    pool = rng.permutation(np.flatnonzero(y == 0) if clean else len(y))
    train = pool[: min(len(pool) // 2, 5000)]
    rest = rng.permutation(np.setdiff1d(np.arange(len(y)), train))
    share = min(1, 10_000 / len(rest))
    classes = [rest[y[rest] == label] for label in (0, 1)]
    test = np.concatenate([rows[: max(1, round(len(rows) * share))] for rows in classes])
    return X[train].astype(float), X[test].astype(float), y[test]


# Each method returns scores that are higher for odder rows, and its flags at a nominal 1%.


def ours(train, test, seed):
    scores = gmm.Detector.fit(train).score(test)
    return -scores.p_value, scores.is_anomaly


def knn(train, test, seed):
    scaler = StandardScaler().fit(train)
    index = NearestNeighbors(n_neighbors=5).fit(scaler.transform(train))
    scores = index.kneighbors(scaler.transform(test))[0][:, -1]
    return scores, scores > np.quantile(index.kneighbors()[0][:, -1], 0.99)


def forest(train, test, seed):
    model = IsolationForest(random_state=seed).fit(train)
    scores = -model.score_samples(test)
    return scores, scores > np.quantile(-model.score_samples(train), 0.99)


METHODS = {"ours": ours, "kNN": knn, "IsolationForest": forest}


def measures(labels, scores, flags):
    """AUROC, average precision, the share that outranks 99% of normal rows, and false alarms."""
    normal = labels == 0
    caught = np.mean(scores[~normal] > np.quantile(scores[normal], 0.99))
    areas = roc_auc_score(labels, scores), average_precision_score(labels, scores)
    return 100 * np.array([*areas, caught, flags[normal].mean()])


def ranking(folder, methods, seeds=5):
    print("| ADBench | Clean: AUROC, caught | Dirty: AUROC, caught | Clean: false alarms |")
    print("|---|---|---|---|")
    for name in methods:
        found, sizes = [], []
        for _, X, y in adbench(folder):
            splits = [split(X, y, clean, seed) for clean in (True, False) for seed in range(seeds)]
            runs = [measures(x[2], *METHODS[name](*x[:2], i % seeds)) for i, x in enumerate(splits)]
            found.append(np.reshape(runs, (2, seeds, -1)).mean(axis=1))
            sizes.append(len(splits[0][0]))
        (clean, dirty), alarms = np.mean(found, axis=0), np.array(found)[:, 0, 3]
        large = np.array(sizes) >= 500
        print(
            f"| {name} | {clean[0]:.1f}, {clean[2]:.1f}% | {dirty[0]:.1f}, {dirty[2]:.1f}% "
            f"| median {np.median(alarms):.2f}%; worst from 500 rows {alarms[large].max():.2f}%; "
            f"mean of smaller sets {alarms[~large].mean():.2f}% |",
            flush=True,
        )


def print_hosts(name, found):
    (auroc, precision, _, _), alarms = np.mean(found, axis=0), np.array(found)[:, 3]
    rates = f"{np.median(alarms):.1f}% ({alarms.max():.0f}%)"
    print(f"| {name} | {rates} | {auroc:.1f} | {precision:.1f} |")


def print_hosts_header():
    print(
        "| Servers | Median false alarms (worst) | AUROC | Average precision |\n|---|---|---|---|"
    )


def servers(folder, methods):
    """The rows in their order, without their timestamps."""
    print_hosts_header()
    for name in methods:
        found = []
        for _, *frames, labels in hosts(folder):
            train, test = (x.drop(columns="timestamp").to_numpy() for x in frames)
            found.append(measures(labels, *METHODS[name](train, test, 0)))
        print_hosts(name, found)


def bic_sweep(train):
    scaled = StandardScaler().fit_transform(train)
    with warnings.catch_warnings(action="ignore"):
        return min(
            GaussianMixture(k, random_state=0).fit(scaled).bic(scaled) for k in (1, 2, 4, 8, 16)
        )


def training(folder, methods):
    seconds = {gmm.Detector.fit: 0.0, bic_sweep: 0.0}
    gmm.warm_up()
    gmm.set_threads(1)
    gmm.Detector.fit(np.random.default_rng(0).normal(size=(100, 2)))
    with threadpool_limits(1):
        for _, X, y in adbench(folder):
            for train in (split(X, y, clean, 0)[0] for clean in (True, False)):
                for fit in seconds:
                    start = time.perf_counter()
                    fit(train)
                    seconds[fit] += time.perf_counter() - start
    own, peer = seconds.values()
    print(f"Training, clean and dirty: {own:.1f} s; BIC sweep {peer:.1f} s; {peer / own:.1f}x")


def scoring(folder, methods):
    """What explanations and missing cells cost, in scores of 1,000 complete and normal rows."""
    gmm.set_threads(1)
    found = [_costs(*split(X, y, True, 0)) for _, X, y in adbench(folder)]
    print("| Times the cost of `score` | All sets together | Median set | Worst set |")
    print("|---|---|---|---|")
    names = "`explain`", "`score`, then `explain` what it flags", "`score`, 10% of cells missing"
    complete, *others = np.transpose(found)
    for name, seconds in zip(names, others, strict=True):
        ratios = (
            seconds.sum() / complete.sum(),
            np.median(seconds / complete),
            max(seconds / complete),
        )
        print(f"| {name} |", " | ".join(f"{ratio:.1f}" for ratio in ratios), "|")


def _costs(train, test, labels):
    rng, detector = np.random.default_rng(), gmm.Detector.fit(train)
    rows = rng.choice(test[labels == 0], 1000)
    incomplete = np.where(rng.random(rows.shape) < 0.1, np.nan, rows)
    works = [
        lambda: detector.score(rows),
        lambda: detector.explain(rows),
        lambda: detector.explain(rows[detector.score(rows).is_anomaly]),
        lambda: detector.score(incomplete),
    ]
    return np.min([[timeit.timeit(x, "gc.enable()", number=2) for x in works] for _ in range(5)], 0)


PARTS = {part.__name__: part for part in (ranking, servers, training, scoring)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.folder, list(METHODS)[: 1 if arguments.no_peers else None])
        print()


if __name__ == "__main__":
    main()
