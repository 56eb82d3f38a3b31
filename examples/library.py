"""Learn what Old Faithful normally does, then flag an odd eruption and say why."""

from pathlib import Path

import numpy as np

import gmm

rows = np.loadtxt(Path(__file__).with_name("faithful.csv"), delimiter=",", skiprows=1)
detector = gmm.Detector.fit({"eruptions": rows[:, 0], "waiting": rows[:, 1]})  # or a DataFrame

# Each value of the second row is common. Together they are not.
new = {"eruptions": [3.6, 1.8], "waiting": [79, 95]}
scores = detector.score(new)
for row, reasons in enumerate(detector.explain(new)):
    print(f"row {row}: p = {scores.p_value[row]:.2g}")
    if scores.is_anomaly[row]:
        why = "  flagged: {feature} is {observed:g}, expected {low:.3g} to {high:.3g}"
        print(why.format(**reasons[0]))
