import numpy as np
import pytest
from sklearn import metrics

from gmm import GMMError
from gmm.monitoring.evaluation import evaluate


@pytest.mark.parametrize("seed", range(12))
def test_the_metrics_are_scikit_learn_s_also_with_ties(seed):
    rng = np.random.default_rng(seed)
    labels = np.append([0, 1], rng.random(rng.integers(500)) < 0.1)
    p_values = (rng.random(len(labels)) ** (1 + 4 * labels)).round(seed // 2).clip(1e-3)
    found = evaluate(p_values, labels, [0.5, 1e-4, 0.01, 0.5])
    assert found.auroc == pytest.approx(metrics.roc_auc_score(labels, -p_values))
    expected = metrics.average_precision_score(labels, -p_values)
    assert found.average_precision == pytest.approx(expected)
    assert [point.false_alarm_rate for point in found.rates] == [1e-4, 0.01, 0.5]
    for point in found.rates:
        flags = p_values <= point.false_alarm_rate
        assert point.false_alarms == flags[labels == 0].mean()
        assert point.recall == metrics.recall_score(labels, flags)
        assert point.precision == metrics.precision_score(labels, flags, zero_division=0)


@pytest.mark.parametrize(
    ("labels", "rates", "cause"),
    [
        ([1, 0], [0.1], "one label for each of 3 rows"),
        ([1, -1, 1], [0.1], "row 1"),  # scikit-learn's outlier detectors mean the opposite by 1
        ([False] * 3, [0.1], "some rows as anomalies"),
        ([1, 0, 0], [5], "between 0 and 1"),
    ],
)
def test_bad_labels_and_rates_are_named(labels, rates, cause):
    with pytest.raises(GMMError, match=cause):
        evaluate(np.array([0.1, 0.2, 0.3]), labels, rates)
