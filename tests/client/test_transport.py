from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from gmm_client import Client, ClientError
from tests.support.data import DATA
from tests.support.server import free_port


@pytest.fixture
def proxy(server):
    """A proxy to the real service. Each of its `faults` replaces one answer; None loses it."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            answer = server.http.request(self.command, self.path, content=body, headers=headers)
            relay.calls += 1
            if (status := relay.faults.pop(0) if relay.faults else answer.status_code) is None:
                return
            self.send_response(status)
            self.send_header("Content-Type", answer.headers["content-type"])
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(answer.content if status == answer.status_code else b"<h1>Busy</h1>")

        do_GET = do_POST = relay

    with HTTPServer(("127.0.0.1", 0), Handler) as relay:
        relay.faults, relay.calls = [], 0
        Thread(target=relay.serve_forever, args=[0.01]).start()
        with Client(f"127.0.0.1:{relay.server_port}", retries=2) as relay.client:
            yield relay
        relay.shutdown()


def test_a_lost_answer_trains_once_and_never_rolls_back_twice(proxy):
    for _ in range(3):
        proxy.faults += [None, 502]
        proxy.client.train("client-retry", DATA / "faithful.csv", n_components=1, promote=True)
    assert len(list(proxy.client.versions("client-retry"))) == 3
    proxy.faults += [None]
    with pytest.raises(ClientError, match="no answer"):
        proxy.client.rollback("client-retry")
    assert proxy.client.model("client-retry")["version"] == 2


def test_retries_end(proxy, geyser):
    proxy.faults += [429, 503]
    assert len(proxy.client.score("geyser", [3.6, 79])) == 1
    proxy.faults += [503] * 4
    with pytest.raises(ClientError, match="503 Service Unavailable"):
        proxy.client.score("geyser", [3.6, 79])
    assert proxy.calls == 6


def test_a_service_that_is_down():
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, retries=1) as client, pytest.raises(ClientError, match=url) as caught:
        client.model("geyser")
    assert caught.value.status is None
