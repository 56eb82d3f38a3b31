import gzip
import socket
from contextlib import ExitStack

import pytest

from tests.support.server import problem, unfinished_post, wait_for

SCORE = "/v1/models/geyser/score"


def padded(size):
    """A valid request of `size` bytes."""
    return b'{"points": [[3.6, 79]]}'.ljust(size)


def refusal(server, body):
    response = server.http.post(SCORE, content=body)
    return response if response.is_error else None


@pytest.mark.parametrize("route", ["score", "train", "import", "drift"])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(guarded, route):
    path = f"/v1/models/geyser/{route}"
    with unfinished_post(guarded, path, padded(1_000_001), sent=0) as connection:
        assert connection.getresponse().status == 413


@pytest.mark.parametrize("route", ["score", "train"])
def test_a_body_of_undeclared_length_is_cut_off(guarded, route):
    chunks = iter([padded(100_000)] * 11)
    problem(guarded.http.post(f"/v1/models/geyser/{route}", content=chunks), 413)


def test_the_limit_of_a_batch_holds_to_the_byte_and_after_decompression(guarded):
    for encoding, encode in [("identity", bytes), ("gzip", gzip.compress)]:
        fits, past = (
            guarded.http.post(
                SCORE, content=encode(padded(size)), headers={"Content-Encoding": encoding}
            )
            for size in (800_000, 800_001)
        )
        assert fits.status_code == 200
        problem(past, 413)


@pytest.mark.parametrize(
    ("route", "body", "setting"),
    [
        ("score", {"points": [[3, 70]] * 1001}, "GMM_MAX_BATCH_CELLS"),
        ("impute", {"points": [[3, 70]] * 1001}, "GMM_MAX_BATCH_CELLS"),
        ("drift", {"points": [[3, 70]] * 1001}, "GMM_MAX_BATCH_CELLS"),
        ("sample", {"n": 10**15}, "GMM_MAX_BATCH_CELLS"),
        ("score", {"points": [[3, 70]] * 51, "explain": True}, "GMM_MAX_EXPLAINED_CELLS"),
    ],
)
def test_too_much_work_is_refused_with_the_setting_named(guarded, route, body, setting):
    response = guarded.http.post(f"/v1/models/geyser/{route}", json=body)
    assert setting in problem(response, 413)["detail"]


def test_work_at_the_limit_is_done(guarded):
    assert len(guarded.score("geyser", [[3, 70]] * 1000)["p_value"]) == 1000
    assert len(guarded.score("geyser", [[3, 70]] * 50, explain=True)["explanation"]) == 50


def test_too_many_requests_get_503_until_some_end(guarded):
    with ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(unfinished_post(guarded, SCORE, padded(100), sent=1))
        response = wait_for(lambda: refusal(guarded, padded(100)))
        problem(response, 503)
        assert int(response.headers["retry-after"]) > 0
        assert guarded.http.get("/healthz").status_code == 200
    wait_for(lambda: not refusal(guarded, padded(100)))


def test_large_bodies_share_a_budget_that_spares_small_ones_and_a_stalled_one_is_dropped(guarded):
    with unfinished_post(guarded, SCORE, padded(500_000), sent=490_000) as stalled:
        for _ in range(20):  # the stalled body arrives meanwhile
            assert not refusal(guarded, padded(100))
        response = refusal(guarded, padded(100_000))
        problem(response, 503)
        assert "retry-after" in response.headers
        assert stalled.getresponse().status == 408
    assert not refusal(guarded, padded(100_000))


def test_headers_past_the_limit_are_refused(guarded):
    assert guarded.http.get("/v1/models", headers={"Cookie": "a" * 60_000}).status_code == 200
    problem(guarded.http.get("/v1/models", headers={"Cookie": "a" * 70_000}), 431)


def test_a_stalled_request_makes_way_for_one_that_is_refused(start_server):
    server = start_server(GMM_MAX_REQUESTS=2, GMM_TRAINERS=0)
    server.headers["Expect"] = "100-continue"  # whose answer shows that a request has its place
    with ExitStack() as stack:
        for _ in range(2):
            stalled = stack.enter_context(unfinished_post(server, SCORE, padded(100), sent=1))
            assert stalled.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
        problem(server.http.get("/v1/models"), 503)
        wait_for(lambda: server.http.get("/v1/models").is_success, timeout=20)
        assert stalled.getresponse().status == 408


def test_a_caller_who_stops_waiting_for_a_job_frees_its_place(start_server):
    server = start_server(GMM_MAX_REQUESTS=1, GMM_TRAINERS=0)
    with unfinished_post(server, "/v1/models/waited/train?wait=3600", b"[1, 2, 3]", sent=9):
        wait_for(lambda: list(server.models_dir.glob("_incoming/" + "?" * 32)))
        problem(server.http.get("/v1/jobs"), 503)
    wait_for(lambda: server.http.get("/v1/jobs").is_success, timeout=20)
