import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import orjson
import pytest

from app.costs import spend
from app.errors import BusyError, TooLargeError
from app.settings import MIB, Settings
from app.web.budget import Budget, Outgrown, ThreadWork
from app.web.fair_pool import MAX_WAITING, FairPool
from tests.support import hostile
from tests.support.data import two_blobs
from tests.support.server import Server, problem, unfinished_post, wait_for

BUDGET = 1024 * MIB
WIDTH = 200


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("small"), GMM_MEMORY_BYTES=BUDGET, GMM_MAX_BATCH_SECONDS=15
    ) as server:
        server.train("two", two_blobs(), n_components=2)
        wide = np.random.default_rng(0).normal(size=(500, WIDTH))
        server.train("wide", wide, n_components=1, covariance_type="full", transform="none")
        yield server


def with_nulls(n_rows, n_missing):
    return orjson.dumps({"points": [[None] * n_missing + [0] * (WIDTH - n_missing)] * n_rows})


def test_bodies_that_unpack_to_too_much_stay_within_the_budget(small):
    for name, (route, kind, body) in hostile.bodies(128 * MIB).items():
        response = small.http.post(
            route.format("two"), content=body, headers={"Content-Type": kind}
        )
        assert response.status_code in (413, 422), name
        assert hostile.peak_bytes(small) < BUDGET, name


def test_batches_that_would_not_fit_together_take_turns(small):
    def draw(_):
        return small.http.post("/v1/models/two/sample", json={"n": 300_000}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(draw, range(8))) == {200}
    assert hostile.peak_bytes(small) < BUDGET
    refused = small.http.post("/v1/models/two/sample", json={"n": 12_000_000})
    assert "GMM_MEMORY_BYTES" in problem(refused, 413)["detail"]


def test_missing_cells_cost_by_the_smaller_part(small):
    path = "/v1/models/wide/score?outputs=p_value"
    assert small.http.post(path, content=with_nulls(200, WIDTH - 1)).status_code == 200
    assert small.http.post(path + "&explain", content=with_nulls(1, WIDTH - 1)).status_code == 200
    refused = small.http.post(path + "&explain=true&top=1", content=with_nulls(4500, 130))
    assert "GMM_MAX_BATCH_SECONDS" in problem(refused, 413)["detail"]


def test_work_stops_when_its_callers_leave_and_meanwhile_others_pass(small):
    worker, body = small.processes()[0], with_nulls(5000, 130)

    def cpu_seconds():
        return sum(worker.cpu_times()[:2])

    started = cpu_seconds()
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(unfinished_post(small, "/v1/models/wide/score", body, len(body)))
        wait_for(lambda: cpu_seconds() > started + 1)
        assert len(small.score("two", two_blobs(7500))["p_value"]) == 15_000
    wait_for(lambda: small.log.count('wide/score","status":400') == 8, timeout=10)
    left = cpu_seconds()
    assert small.http.post("/v1/models/two/sample", json={"n": 300_000}).is_success  # in its turn
    assert cpu_seconds() < left + 1.5


def test_callers_take_turns_and_one_cannot_fill_the_queue_for_others():
    pool, gate, order = FairPool(1), threading.Event(), []
    wait_for(pool.submit("greedy", gate.wait).running)
    greedy = [pool.submit("greedy", lambda: order.append("greedy")) for _ in range(MAX_WAITING)]
    with pytest.raises(BusyError):
        pool.submit("greedy", list)
    pool.submit("modest", lambda: order.append("modest"))
    greedy[0].cancel()
    gate.set()
    greedy[-1].result()
    assert (order.index("modest"), len(order)) == (0, MAX_WAITING)


def test_work_grows_in_place_only_while_no_other_is_large():
    budget = Budget(Settings(memory_bytes=2048 * MIB))
    free = budget.free

    def grow():
        spend(500 * MIB)
        return budget.free

    def run():
        return budget.medium_pool.submit(
            "", lambda: ThreadWork(budget, grow).run(large=False)
        ).result()

    assert run() == free - 500 * MIB
    with budget.large_pool.turns, pytest.raises(Outgrown):
        run()
    assert budget.free == free


def test_a_body_that_could_never_fit_is_not_asked_to_try_again():
    with pytest.raises(TooLargeError, match="GMM_MEMORY_BYTES"):
        Budget(Settings(memory_bytes=1024 * MIB)).take_for_body(MIB, 0, declared=200 * MIB)
