import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.support.data import faithful
from tests.support.server import problem

LABELS = np.arange(272) % 9 == 0
POINTS = faithful() + np.outer(LABELS, [0, 12])
LINES = (f"{y},{odd},{x}" for (x, y), odd in zip(POINTS, LABELS, strict=True))
CSV = {
    "content": "\n".join(["waiting,odd,eruptions", *LINES]),
    "headers": {"Content-Type": "text/csv"},
}


def test_two_versions_are_judged_as_scikit_learn_judges_their_scores(server, geyser):
    server.train("wait-only", faithful()[:, 1:], features=["waiting"], false_alarm_rate=0.03)
    report = server.http.post(
        "/v1/models/geyser/evaluate?label_column=odd&other=wait-only", **CSV
    ).json()
    scored = 'gmm_scored_rows_total{model="wait-only",version="1"} 0.0'
    assert scored in server.http.get("/metrics").text
    for found, points in (report, POINTS), (report["other"], POINTS[:, 1:]):
        scores = server.score(found["model"], points, false_alarm_rate=0.03)
        surprise = -np.array(scores["p_value"])
        assert found["auroc"] == pytest.approx(roc_auc_score(LABELS, surprise))
        assert found["average_precision"] == pytest.approx(
            average_precision_score(LABELS, surprise)
        )
        (point,) = [point for point in found["rates"] if point["false_alarm_rate"] == 0.03]
        assert point["recall"] == np.array(scores["is_anomaly"])[LABELS].mean()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "label_column"),
        ("label_column=od", "'od'"),
        ("label_column=odd&false_alarm_rates=2", "false_alarm_rates"),
        ("labels=[1,0]", "one label for each of 272 rows"),
    ],
)
def test_a_mistake_is_named(server, geyser, query, cause):
    response = server.http.post(f"/v1/models/geyser/evaluate?{query}", **CSV)
    assert cause in problem(response, 422)["detail"]
