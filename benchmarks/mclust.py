"""Fits of classic data sets beside mclust's: `python -m benchmarks.mclust FOLDER`.

The folder holds a CSV file a set, and `reference.csv` with what mclust reached for each structure
and K (set, model, K, loglik, bic). Timing mclust needs R with that package (`r-cran-mclust`).
"""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import gmm

ONE_DIMENSION = {"E": "EEE", "V": "VVV"}
TIME_MCLUST = """
suppressMessages(library(mclust)); given <- commandArgs(TRUE)
rows <- read.csv(given[1]); rows$label <- NULL
cat(min(replicate(2, system.time(Mclust(rows, 1:as.integer(given[2]), verbose = FALSE))[[1]])))
"""


def mclust_seconds(path, most):
    command = ["Rscript", "-e", TIME_MCLUST, str(path), str(most)]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.run(command, capture_output=True, check=True, env=one_core).stdout)


def timed(rows, **options):
    """The fit, and its least CPU time of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        fit = gmm.fit(rows, **options)
        times.append(time.process_time() - start)
    return fit, min(times)


def collapsed(mixture, rows):
    """Whether a component holds under two rows, or is flat to a thousandth of the data's spread."""
    scales = np.outer(rows.std(axis=0), rows.std(axis=0))
    thinnest = np.linalg.eigvalsh(mixture.covariances / scales).min()
    return mixture.weights.min() * len(rows) < 1.9 or thinnest < 1e-6


def matched(rows, fits, **options):
    """For each of mclust's fits, whether ours is within 0.5 nats or better, and not collapsed."""
    for model, k, theirs in fits[["model", "K", "loglik"]].itertuples(index=False):
        structure = ONE_DIMENSION.get(model, model)
        fit = gmm.fit(rows, n_components=k, covariance_type=structure, **options)
        yield fit.log_likelihood > theirs - 0.5 and not collapsed(fit.mixture, rows)


def main(folder):
    warnings.simplefilter("ignore")  # of components on a few far rows
    gmm.warm_up()
    gmm.set_threads(1)
    print("| Set | mclust's best BIC | auto | Default | Rand index | Matched | Time | mclust | |")
    print("|---" * 9 + "|")
    matches, times = [], []
    for name, fits in pd.read_csv(folder / "reference.csv").groupby("set"):
        table = pd.read_csv(folder / f"{name}.csv")
        rows, best = table.drop(columns="label", errors="ignore").to_numpy(), fits.bic.idxmin()
        (auto, ours), default = timed(rows, covariance_type="auto"), gmm.fit(rows)
        labels = auto.mixture.score(rows).responsibilities.argmax(axis=1)
        index = f"{adjusted_rand_score(table.label, labels):.2f}" if "label" in table else ""
        own = list(matched(rows, fits[fits.K.between(2, 5)]))
        theirs = mclust_seconds(folder / f"{name}.csv", fits.K.max())
        matches, times = matches + own, [*times, (ours, theirs)]
        found = [
            f"{fit.bic:.1f} {fit.mixture.covariance_type} {fit.mixture.n_components}"
            for fit in (auto, default)
        ]
        print(
            f"| {name} | {fits.bic[best]:.1f} {fits.model[best]} {fits.K[best]} "
            f"| {' | '.join(found)} | {index} | {sum(own)} of {len(own)} "
            f"| {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |",
            flush=True,
        )
    ours, theirs = np.sum(times, axis=0)
    print(
        f"| All | | | | | {np.mean(matches):.1%} (target 95%) "
        f"| {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x (target 2x) |"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
