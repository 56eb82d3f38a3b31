"""Detection quality on labelled sets, beside kNN and IsolationForest.

    python -m benchmarks.detection FOLDER

FOLDER holds ADBench's .npz files (Han et al. 2022), with keys X and y (1 is an anomaly).
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import gmm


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


def knn(train, test, seed):
    scaler = StandardScaler().fit(train)
    index = NearestNeighbors(n_neighbors=5).fit(scaler.transform(train))
    return index.kneighbors(scaler.transform(test))[0][:, -1]


def forest(train, test, seed):
    return -IsolationForest(random_state=seed).fit(train).score_samples(test)


def ours(**options):
    return lambda train, test, seed: -gmm.Detector.fit(train, **options).score(test).p_value


METHODS = {
    ("clean", "ours"): ours(),
    ("clean", "kNN"): knn,
    ("clean", "IsolationForest"): forest,
    ("dirty", "ours, contamination=0.1"): ours(contamination=0.1),
    ("dirty", "ours"): ours(),
    ("dirty", "kNN"): knn,
    ("dirty", "IsolationForest"): forest,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    print("| Set | Rows | False alarms | " + " | ".join(map(": ".join, METHODS)) + " |")
    print("|---" * (3 + len(METHODS)) + "|")
    means, alarms = [], []
    for path in sorted(arguments.folder.glob("*.npz")):
        with np.load(path) as data:
            X, y = data["X"], data["y"]
        areas, flags = defaultdict(list), []
        for seed in range(arguments.seeds):
            for (protocol, name), method in METHODS.items():
                train, test, labels = split(X, y, protocol == "clean", seed)
                scores = method(train, test, seed)
                areas[protocol, name].append(100 * roc_auc_score(labels, scores))
                if (protocol, name) == ("clean", "ours"):
                    n_rows = len(train)
                    flags.append(-scores[labels == 0] <= 0.01)
        means.append([np.mean(each) for each in areas.values()])
        alarms.append((n_rows, np.concatenate(flags)))
        cells = " | ".join(f"{area:.1f}" for area in means[-1])
        print(f"| {path.stem} | {n_rows} | {alarms[-1][1].mean():.2%} | {cells} |", flush=True)
    print("| Mean AUROC | | | " + " | ".join(f"{area:.1f}" for area in np.mean(means, 0)) + " |")

    small = np.concatenate([flags for n_rows, flags in alarms if n_rows < 500])
    print(
        f"\nFalse alarms at a nominal 1%: median {np.median([f.mean() for _, f in alarms]):.2%};"
        f" worst with 500 or more rows {max(f.mean() for n, f in alarms if n >= 500):.2%};"
        f" smaller sets pooled {small.mean():.2%}"
    )


if __name__ == "__main__":
    main()
