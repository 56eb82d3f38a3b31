from concurrent.futures import ThreadPoolExecutor

import pytest

from app.errors import BusyError
from app.store.queue import Queue, succeed


def filled(store, names, lease_seconds=60):
    queue = Queue(store.database, len(names), lease_seconds)
    for number, name in enumerate(names):
        queue.add(f"job{number}", name, {}, None, None)
    return queue


def ends(store, claim):
    with store.database.write() as connection:
        return succeed(connection, claim, {}, {})


def test_racing_workers_never_share_a_job(store):
    queue = filled(store, "abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: queue.claim(), range(16)))
    assert sorted(claim.id for claim in claims if claim) == [f"job{n}" for n in range(8)]


def test_the_jobs_of_one_model_run_in_turn(store):
    queue = filled(store, "aab")
    first = queue.claim()
    assert (first.id, queue.claim().id, queue.claim()) == ("job0", "job2", None)
    assert ends(store, first)
    assert queue.claim().id == "job1"


def test_a_worker_whose_job_was_taken_over_cannot_end_it(store):
    queue = filled(store, "a", lease_seconds=0)
    silent, successor = queue.claim(), queue.claim()
    assert not queue.renew(silent, {})
    assert not ends(store, silent)
    queue.fail(silent, {}, repeatable=False)
    assert ends(store, successor)
    assert not ends(store, successor)


def test_a_cancelled_job_cannot_succeed(store):
    queue = filled(store, "a")
    claim = queue.claim()
    queue.cancel(claim.id)
    assert not ends(store, claim)


def test_the_queue_is_bounded(store):
    with pytest.raises(BusyError, match="GMM_MAX_QUEUED_JOBS"):
        filled(store, "ab").add("more", "c", {}, None, None)


def test_a_model_that_fills_the_queue_keeps_no_other_out_or_waiting(store):
    queue = filled(store, "aaaa")
    with pytest.raises(BusyError):
        queue.add("more", "a", {}, None, None)
    queue.add("other", "b", {}, None, None)
    assert ends(store, queue.claim())
    assert queue.claim().id == "other"
