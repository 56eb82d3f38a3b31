import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from app.cli import service
from tests.support.data import two_blobs
from tests.support.jobs import is_gone
from tests.support.server import GMM_SERVE, UVICORN, Server, unfinished_post, wait_for


@pytest.mark.parametrize(
    ("arguments", "environment", "remedy"),
    [
        (["--host", "0.0.0.0"], {}, "export GMM_API_KEY"),
        ([], {"GMM_API_KEY": ""}, "GMM_API_KEY: "),
        ([], {"GMM_SCORE_KEY": "secret, "}, "GMM_SCORE_KEY: "),
    ],
)
def test_an_open_service_refuses_to_start(tmp_path, arguments, environment, remedy):
    server = Server(tmp_path, command=[*GMM_SERVE, *arguments], **environment)
    result = subprocess.run(
        server.command, env=server.environment, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert remedy in result.stderr
    assert "secret" not in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_drains_and_leaves_nothing_behind(start_server, tmp_path, workers):
    (temporary := tmp_path / "tmp").mkdir()
    server = start_server(workers=workers, GMM_DRAIN_TIMEOUT=3, TMPDIR=temporary)
    server.train("blobs", two_blobs(), n_components=2)
    point = b'{"points": [[0, 0]]}'
    endless = {"points": two_blobs().tolist(), "n_components": 20, "tol": 0, "max_iter": 900_000}
    endless = json.dumps(endless).encode()
    with (
        unfinished_post(server, "/v1/models/blobs@1/score", point, sent=5) as scoring,
        unfinished_post(server, "/v1/models/endless/train", endless, len(endless)) as training,
    ):
        wait_for(lambda: server.http.get("/v1/jobs?status=running").json()["items"])
        family = server.processes()
        server.process.terminate()
        wait_for(lambda: "Waiting for connections to close" in server.log)
        scoring.send(point[5:])
        assert json.load(scoring.getresponse())["is_anomaly"] == [False]
        assert training.getresponse().status == 202
    assert server.process.wait(timeout=60) == 0
    assert len(family) > workers
    wait_for(lambda: all(map(is_gone, family)), timeout=10)
    assert not list(temporary.glob("gmm-*"))


def test_plain_uvicorn_sends_traces_and_trusts_no_forwarding_header(start_server, server, geyser):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        traced = start_server(
            command=[*UVICORN, "--forwarded-allow-ips", "*"],
            GMM_TRAINERS=0,
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"http://127.0.0.1:{collector.server_port}/v1/traces",
        )
        forwarded = traced.http.get("/v1/models", headers={"X-Forwarded-For": "127.0.0.1"})
        assert forwarded.status_code == 403
        traced.copy("geyser", server)
        traced.http.headers["traceparent"] = f"00-{'ab' * 16}-{'cd' * 8}-01"
        assert traced.score("geyser", [[4.4, 80]])["is_anomaly"] == [False]
        traced.stop()
        collector.shutdown()
    continued = [span.name for span in spans if span.trace_id.hex() == "ab" * 16]
    assert "POST /v1/models/{ref}/score" in continued


@pytest.mark.parametrize("command", [service.serve, service.worker])
def test_windows_is_told_what_to_do_instead(monkeypatch, command):
    monkeypatch.setattr(service, "sys", SimpleNamespace(platform="win32", exit=sys.exit))
    with pytest.raises(SystemExit, match="WSL"):
        command()
