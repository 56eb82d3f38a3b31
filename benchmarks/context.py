"""Baselines by time and by entity, on labelled and on planted data.

    python -m benchmarks.context DATA [servers] [taxi] [sales] [unseen] [scale]

DATA holds servers/*.parquet (Li et al. 2021), taxi.parquet (NAB) and sales.parquet (Torgo).
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import gmm
from benchmarks.detection import halves, hosts, measures, print_hosts, print_hosts_header


def judged(detector, test, labels):
    scores = detector.score(test)
    return measures(labels, -scores.p_value, scores.is_anomaly)


def servers(folder):
    fleet, notes = list(hosts(folder)), []
    print_hosts_header()
    for name, options in {"default": {}, "time_column": {"time_column": "timestamp"}}.items():
        found, alarms, moved = [], [], []
        for host, train, test, labels in fleet:
            detector = gmm.Detector.fit(train, **options)
            found.append(judged(detector, test, labels))
            alarms += [detector.drift(x).drifted for _, x in train.groupby(train.timestamp.dt.date)]
            moved += [host] * detector.drift(test[labels == 0]).drifted
        print_hosts(name, found)
        notes.append(
            f"{name}: drift on {sum(alarms)} of {len(alarms)} training days, and on {moved}"
        )
    rows = pd.concat(train.assign(host=host) for host, train, _, _ in fleet)
    detector = gmm.Detector.fit(rows, time_column="timestamp", entity_column="host")
    print_hosts("one model", [judged(detector, x.assign(host=host), y) for host, _, x, y in fleet])
    print("", *notes, sep="\n")


def taxi(folder):
    train, test, labels = halves(pd.read_parquet(folder / "taxi.parquet"))
    detector = gmm.Detector.fit(train, time_column="timestamp")
    auroc, _, _, alarms = judged(detector, test, labels)
    cut = detector.score(test[test.timestamp.dt.hour == 19].assign(value=3500)).is_anomaly.mean()
    print(f"Taxi: AUROC {auroc:.1f}, false alarms {alarms:.2f}%, cut evenings {cut:.0%}")


def sales(folder):
    train, test, labels = halves(pd.read_parquet(folder / "sales.parquet").drop(columns="ID"))
    few = test.Prod.map(train.Prod.value_counts()).fillna(0).to_numpy() <= 20
    complete = test.notna().all(axis=1).to_numpy()
    for flag_by in ("auto", "density"):
        scores = gmm.Detector.fit(train, entity_column="Prod", flag_by=flag_by).score(test)
        alarms = scores.is_anomaly[few & (labels == 0)].mean()
        tops = [
            np.mean(scores.p_value[at][labels[at] == 1] <= np.quantile(scores.p_value[at], 0.01))
            for at in (slice(None), complete)
        ]
        print(
            f"Sales, flag_by={flag_by}: {tops[0]:.0%} of the frauds in the top 1% "
            f"({tops[1]:.0%} among complete rows); false alarms with few rows {alarms:.2%}"
        )


def planted(n_entities, n_rows, seed, first=0, spread=0.3):
    """Three columns with each entity's own levels and scale, and a common daily cycle."""
    rng = np.random.default_rng(seed)
    own, who = rng.normal(size=(n_entities, 4)), np.arange(n_entities * n_rows) % n_entities
    seconds = 1.7e9 + np.sort(rng.uniform(0, 28 * 86_400, len(who)))
    values = rng.normal(size=(len(who), 3))
    values[:, 0] += 2 * np.sin(2 * np.pi * seconds / 86_400)
    values = 10 * own[who, :3] + values * np.exp(spread * own[who, 3:])
    names = [f"c{number}" for number in range(first, first + n_entities)]
    frame = pd.DataFrame(values, columns=["x", "y", "z"], copy=False)
    return frame.assign(at=seconds, who=pd.Categorical.from_codes(who, names))


def fit(frame):
    return gmm.Detector.fit(frame, time_column="at", entity_column="who")


def unseen(folder):
    for n_entities in (30, 300, 3000):
        strangers = planted(5000, 4, 99, first=n_entities)
        rates = [
            fit(planted(n_entities, 50, s)).score(strangers).is_anomaly.mean() for s in range(5)
        ]
        print(f"Unseen entities, after training on {n_entities:,}: {np.mean(rates):.2%} flagged")


def timed_fit(n_entities):
    fit(planted(20, 50, 0))
    frame, start = planted(n_entities, 50, 0), time.perf_counter()
    fit(frame)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def scale(folder):
    for n_entities in (10_000, 100_000):
        with ProcessPoolExecutor(1) as pool:
            seconds, gigabytes = pool.submit(timed_fit, n_entities).result()
        print(
            f"{n_entities:,} entities of 50 rows: {seconds:.1f} s, {gigabytes:.2f} GB with the rows"
        )


PARTS = {part.__name__: part for part in (scale, servers, taxi, sales, unseen)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.folder)


if __name__ == "__main__":
    main()
