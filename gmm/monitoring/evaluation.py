"""How well a detector's p-values pick out known anomalies."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gmm.arrays import Flags, Floats
from gmm.errors import DataError, OptionError

# The round false-alarm rates among which people choose.
RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


@dataclass(frozen=True)
class OperatingPoint:
    """What flagging at one false-alarm rate would do to the labelled rows."""

    false_alarm_rate: float
    false_alarms: float  # the share of normal rows that is flagged
    recall: float  # the share of anomalies that is flagged
    precision: float  # the share of flags that are anomalies; 0 without flags, as in scikit-learn


@dataclass(frozen=True)
class Evaluation:
    """Rows are ranked by p-value. Ties count as in scikit-learn's metrics."""

    n_rows: int
    n_anomalies: int
    auroc: float
    average_precision: float
    rates: list[OperatingPoint]  # by rising false-alarm rate


def evaluate(
    p_values: Floats, labels: ArrayLike, false_alarm_rates: Iterable[float] = RATES
) -> Evaluation:
    """Judge `p_values` (n,) by `labels` (n,), in which true or 1 marks an anomaly."""
    rates = sorted(set(map(float, false_alarm_rates)))
    if not all(0 < rate < 1 for rate in rates):
        raise OptionError("false_alarm_rates must lie between 0 and 1")
    is_anomaly = _anomalies(labels, len(p_values))

    # Entry i counts the rows at the i smallest distinct p-values, so entry 0 flags nothing.
    levels, flagged = np.unique(p_values, return_counts=True)
    flagged = np.append(0, flagged.cumsum())
    caught = np.append(0, np.sort(p_values[is_anomaly]).searchsorted(levels, "right"))
    false_alarms = (flagged - caught) / (flagged[-1] - caught[-1])
    recall, precision = caught / caught[-1], caught / np.maximum(flagged, 1)
    return Evaluation(
        n_rows=len(p_values),
        n_anomalies=int(caught[-1]),
        auroc=float(np.trapezoid(recall, false_alarms)),
        average_precision=float(np.diff(recall) @ precision[1:]),
        rates=[
            OperatingPoint(rate, float(false_alarms[i]), float(recall[i]), float(precision[i]))
            for rate, i in zip(rates, levels.searchsorted(rates, "right"), strict=True)
        ],
    )


def _anomalies(labels: ArrayLike, n_rows: int) -> Flags:
    given = np.asarray(labels)
    if given.shape != (n_rows,):
        raise DataError(f"there must be one label for each of {n_rows} rows, not {given.shape}")
    is_anomaly: Flags = given == 1
    if len(odd := np.flatnonzero(~is_anomaly & (given != 0))):
        row = int(odd[0])
        raise DataError(f"row {row}: a label is 1 or 0, not {given.tolist()[row]!r}", row)
    if is_anomaly.all() or not is_anomaly.any():
        raise DataError("the labels must mark some rows as anomalies (1) and some as normal (0)")
    return is_anomaly
