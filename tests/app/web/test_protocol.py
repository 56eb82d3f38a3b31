import socket
import time
from contextlib import ExitStack, suppress

import pytest

from tests.support.server import UVICORN, wait_for


def test_pipelined_responses_arrive_whole_and_in_order_before_the_close(server, geyser):
    body = b'{"points": [[3.6, 79]]}'
    score = b"POST /v1/models/geyser/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 23\r\n"
    head = b"HEAD /nowhere HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(
            score + b"\r\n" + body + head + score + b"Connection: close\r\n\r\n" + body
        )
        with connection.makefile("rb") as stream:
            responses = stream.read().split(b"HTTP/1.1 ")[1:]
    assert [response[:3] for response in responses] == [b"200", b"404", b"200"]
    assert responses[-1].endswith(b'"is_anomaly":[false]}')


def test_a_client_that_waits_for_permission_to_send_gets_it(server, geyser):
    head = b"POST /v1/models/geyser/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 23\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")


def test_headers_that_never_end_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * 2**26)


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 11\r\n\r\n[[1.8, 95]]",
        b"Transfer-Encoding: chunked\r\n\r\nb\r\n[[1.8, 95]]\r\n0\r\n\r\n",
    ],
)
@pytest.mark.parametrize("piece", [1, 1000])
def test_a_wish_to_upgrade_is_ignored_however_the_bytes_arrive(server, geyser, rest, piece):
    head = b"POST /v1/models/geyser/score HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\n"
    data = (
        head
        + b"Connection: Upgrade\r\n"
        + rest
        + head
        + b"Connection: Upgrade\r\nConnection: close\r\n"
        + rest
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(data), piece):
            connection.sendall(data[start : start + piece])
        with connection.makefile("rb") as stream:
            assert stream.read().count(b'"is_anomaly":[true]') == 2


def test_every_way_to_stall_times_out(server, geyser, start_server):
    command = [*UVICORN, "--http", "app.web.protocol:Protocol", "--timeout-keep-alive", "4"]
    strict = start_server(command=command, GMM_BODY_TIMEOUT=1, GMM_TRAINERS=0)
    strict.copy("geyser", server)
    post = b"POST /v1/models/geyser/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
    openings = [
        b"",
        b"GET /healthz HTTP/1.1\r\nHost:",
        post % (b"score", 20, b"{"),
        post % (b"sample", 13, b'{"n": 400000}'),
        b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 300,
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",  # then idle, which may last longer
    ]
    process, started = strict.processes()[0], time.monotonic()
    with ExitStack() as stack:
        ports = set()
        for opening in openings:
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", strict.port)))
            connection.sendall(opening)
            ports.add(connection.getsockname()[1])
        trickle = stack.enter_context(socket.create_connection(("127.0.0.1", strict.port)))
        trickle.sendall(post % (b"score", 50_000, b""))

        def still_open():
            with suppress(ConnectionError):
                trickle.send(b" ")
            return ports & {x.raddr.port for x in process.net_connections() if x.raddr}

        ports.add(trickle.getsockname()[1])
        wait_for(still_open)
        wait_for(lambda: not still_open(), timeout=20)
    assert time.monotonic() - started > 3.9


def test_idle_time_does_not_count_against_the_next_request(start_server):
    command = [*UVICORN, "--http", "app.web.protocol:Protocol", "--timeout-keep-alive", "60"]
    server = start_server(command=command, GMM_BODY_TIMEOUT=3, GMM_TRAINERS=0)
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(4.2)
        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        time.sleep(1.1)
        connection.sendall(b"Host: localhost\r\nConnection: close\r\n\r\n")
        with connection.makefile("rb") as stream:
            assert stream.read().count(b"200 OK") == 2
