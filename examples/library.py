"""Learn what Old Faithful normally does, then flag an odd eruption and say why."""

from pathlib import Path

import polars as pl

import gmm

detector = gmm.Detector.fit(pl.read_csv(Path(__file__).with_name("faithful.csv")))

# Each value of the second row is common. Together they are not.
new = pl.DataFrame({"eruptions": [3.6, 1.8], "waiting": [79, 95]})
scores = detector.score(new)
for row, reasons in enumerate(detector.explain(new)):
    print(f"row {row}: p = {scores.p_value[row]:.2g}")
    if scores.is_anomaly[row]:
        why = "  flagged: {feature} is {observed:g}, expected {low:.3g} to {high:.3g}"
        print(why.format(**reasons[0]))
