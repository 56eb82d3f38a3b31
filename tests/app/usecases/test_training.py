import pandas as pd
import pytest

import gmm
from tests.support.data import two_blobs
from tests.support.jobs import ROWS, ended, submit, trainer_paused, versions


def batch(seed):
    return {"points": two_blobs(50, seed=seed).tolist()}


def test_updates_that_queue_together_all_count_and_a_retried_one_counts_once(server):
    server.train("growing", **ROWS)
    with trainer_paused(server):
        ids = [
            submit(server, "growing", batch(n), route="update", headers={"Idempotency-Key": str(n)})
            for n in (1, 2, 1)
        ]
    assert ids[0] == ids[2]
    model = ended(server, ids[1])["model"]
    assert (model["n_rows"], model["updated_from"], model["aliases"]) == (600, 2, ["live"])
    assert versions(server, "growing") == [1, 2, 3]


def test_an_update_with_a_broken_batch_is_held_back(server):
    server.train("guarded", **ROWS)
    broken = {"points": (two_blobs(50) + 1000).tolist()}
    assert (
        "flags 100%"
        in ended(server, submit(server, "guarded", broken, route="update"))["held_back"]
    )


def test_an_update_needs_a_model_and_takes_only_its_own_options(server, geyser):
    assert server.http.post("/v1/models/absent/update", json=batch(0)).status_code == 404
    response = server.http.post("/v1/models/geyser/update?n_components=3", json=batch(0))
    assert (response.status_code, response.json()["detail"]) == (
        422,
        "n_components: unknown option",
    )


def test_an_update_learns_a_new_level_and_no_other(server):
    def records(*kinds):
        return [{"kind": kind, "size": x} for kind in kinds for x in two_blobs(50)[:, 0]]

    server.train("levels", records("a", "b"), n_components=2)
    body = {"points": records("a", "b", "c")}
    assert ended(server, submit(server, "levels", body, route="update"))["promoted"]
    rows = [{"kind": kind, "size": 0} for kind in "cz"]
    assert server.score("levels", rows)["is_anomaly"] == [False, True]


def test_an_update_of_an_old_version_does_not_replace_the_live_one(server):
    for _ in range(2):
        server.train("forked", **ROWS)
    job = ended(server, submit(server, "forked@1", batch(1), route="update"))
    assert job["held_back"] == "it builds on version 1, but version 2 is live"


@pytest.mark.parametrize(
    ("option", "cause"),
    [({"group_column": "nope"}, "'nope' is absent"), ({"ignore": ["x0"]}, "'x0' is a feature")],
)
def test_an_update_ignores_no_table_option(server, option, cause):
    server.train("strict", **ROWS)
    job = ended(server, submit(server, "strict", batch(1) | option, route="update"))
    assert cause in job["error"]["detail"]


def test_levels_in_another_case_go_live_and_an_export_reads_booleans(server):
    table = pd.DataFrame({"x": two_blobs()[:, 0], "kind": ["Phone", "Web"] * 200})
    table["member"] = table.index % 3 == 0
    server.train("cased", table.to_dict("records"), n_components=2)
    lower = table.assign(kind=table.kind.str.lower())
    assert server.train("cased", lower.to_dict("records"), n_components=2)["promoted"]
    export = server.http.get("/v1/models/cased/export").json()
    assert gmm.Detector.from_dict(export["detector"]).score(table).is_anomaly.mean() < 0.05
