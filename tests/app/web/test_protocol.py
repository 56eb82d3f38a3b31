import socket

import pytest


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
