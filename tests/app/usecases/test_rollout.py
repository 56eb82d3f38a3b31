import numpy as np
import pytest

from tests.support.data import two_blobs
from tests.support.jobs import ROWS, ended, running, submit, trainer_paused
from tests.support.server import wait_for


@pytest.mark.parametrize(
    ("points", "features", "reason"),
    [
        (two_blobs(seed=1) * 100, ["a", "b"], "flags 100% of its rows"),
        (two_blobs(seed=1)[:1], ["a", "b"], "too few to confirm"),
        (two_blobs(seed=1), ["a", "c"], "it lacks b; it adds c"),
        (two_blobs(seed=1), ["b", "a"], "rows without names would get wrong scores"),
    ],
)
def test_a_sharp_departure_is_held_back_unless_forced(server, points, features, reason):
    name = f"nightly-{''.join(features)}-{len(points)}"
    server.train(name, **ROWS, features=["a", "b"])
    held = server.train(name, points, features=features, n_components=1)
    assert not held["promoted"]
    assert reason in held["held_back"]
    assert server.score(name, [0, 0])["version"] == 1
    assert server.train(name, points, features=features, n_components=1, promote=True)["promoted"]


def test_a_column_gone_missing_is_held_back(server):
    server.train("gappy", **ROWS)
    rows = two_blobs(seed=1)
    rows[np.arange(400) % 10 > 0, 1] = np.nan
    assert "x1 is missing in 90%" in server.train("gappy", rows, n_components=2)["held_back"]


def test_a_damaged_live_version_lets_no_broken_export_through(server):
    for _ in range(2):
        server.train("scarred", **ROWS)
    (server.models_dir / "scarred/2.joblib").write_bytes(b"damaged")
    assert not server.train("scarred", two_blobs() * 100, n_components=2)["promoted"]
    remedy = server.train("scarred", **ROWS)
    assert remedy["promoted"]
    assert remedy["warnings"] == ["not compared with scarred@2, whose file is damaged"]


def test_a_like_version_goes_live_unless_told_not_to(server):
    server.train("steady", **ROWS)
    like = server.train("steady", two_blobs(seed=1), n_components=2)
    assert (like["promoted"], like["held_back"], like["warnings"]) == (True, None, [])
    assert not server.train("steady", **ROWS, promote=False)["promoted"]
    assert server.score("steady", [0, 0])["version"] == 2


def test_levels_are_compared_by_name(server):
    def records(*kinds):
        noise = np.random.default_rng(0).normal(size=100)
        return [{"kind": kind, "size": 20 * ord(kind) + x} for kind in kinds for x in noise]

    server.train("kinds", records("b", "c"), n_components=2)
    assert server.train("kinds", records("a", "b", "c"), n_components=3)["promoted"]


def test_a_new_component_is_warned_of_and_the_others_keep_their_numbers(server):
    server.train("fraud", **ROWS)
    ring = np.random.default_rng(1).normal([-20, -20], 0.5, size=(30, 2))
    job = server.train("fraud", np.vstack([two_blobs(seed=1), ring]), n_components=3)
    assert job["promoted"]
    (warning,) = job["warnings"]
    assert warning.startswith("component 2 (7.0% of the rows) is new")
    assert warning in job["model"]["warnings"]
    centres = [[0, 0], [8, 8]]
    assert (
        server.score("fraud", centres)["component"] == server.score("fraud@1", centres)["component"]
    )


@pytest.mark.parametrize("promote", ["auto", True])
def test_a_running_job_never_undoes_a_rollback(server, promote):
    name = f"undone-{promote}"
    server.train(name, **ROWS)
    last = server.train(name, **ROWS)["id"]
    # A job succeeds a moment before its trainer is free.
    wait_for(lambda: any("job stopped" in x and last in x for x in server.log.splitlines()))
    with trainer_paused(server):
        id = submit(server, name, ROWS | {"promote": promote})
        running(server, id)
        server.http.post(f"/v1/models/{name}/rollback").raise_for_status()
    assert "rolled back" in ended(server, id)["held_back"]
    assert server.score(name, [0, 0])["version"] == 1
    assert server.train(name, **ROWS)["promoted"]
