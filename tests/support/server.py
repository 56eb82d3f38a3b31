"""The real service, in a process of its own on a loopback port."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import psutil

GMM_SERVE = (str(Path(sys.executable).with_name("gmm")), "serve")
UVICORN = (sys.executable, "-m", "uvicorn", "app.main:app")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, timeout=60):
    """Poll `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.02)
    return result


class Server:
    """`with Server(folder, GMM_API_KEY="…") as server: server.http.get("/v1/models")`.

    `folder` holds the store and the log. Keywords in capitals are the server's environment. A
    stopped or killed server can be started again, on the same port and store.
    """

    def __init__(self, folder, *, workers=1, command=GMM_SERVE, **environment):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.models_dir = self.folder / "models"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "--port", str(self.port), "--workers", str(workers)]
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("GMM_", "OTEL_"))},
            "GMM_MODELS_DIR": str(self.models_dir),
            **{name: str(value) for name, value in environment.items()},
        }
        self.key = self.environment.get("GMM_API_KEY", "").split(",")[0] or None
        self.headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def start(self):
        """Start the service and wait until it is ready."""
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log
            )
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=120, trust_env=False
        )
        try:
            wait_for(self._is_ready, timeout=150)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Send SIGTERM and wait for the service to drain."""
        self.process.terminate()
        try:
            self.process.wait(timeout=60)
        finally:
            self.kill()

    def kill(self):
        """`kill -9` the service and all its descendants."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.http.close()

    def processes(self):
        """The service's process and all its descendants."""
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def train(self, name, points, **options):
        """Train on an array or on records, and return the job, which must have succeeded."""
        response = self._post_rows(f"/v1/models/{name}/train", points, options, {"wait": 100})
        assert response.status_code == 201, response.text
        return response.json()

    def copy(self, name, source):
        """Take a model from another server, which is quicker than training it."""
        document = source.http.get(f"/v1/models/{name}/export").content
        self.http.post(f"/v1/models/{name}/import", content=document).raise_for_status()

    def score(self, ref, points, **query):
        response = self._post_rows(f"/v1/models/{ref}/score", points, {}, query)
        assert response.status_code == 200, response.text
        return response.json()

    def _post_rows(self, path, points, fields, query):
        if isinstance(points, np.ndarray):
            points = np.where(np.isnan(points), None, points).tolist()
        return self.http.post(path, json={"points": points, **fields}, params=query)

    def _is_ready(self):
        assert self.process.poll() is None, f"the service exited:\n{self.log}"
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success


def problem(response, status):
    """The problem document of a response that must have failed with `status`."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert document["status"] == status
    assert document["title"]
    return document


@contextmanager
def unfinished_post(server, path, body, sent):
    """Send only `sent` bytes of `body`. Yields the connection, to send more or get the response."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        headers = {**server.headers, "Content-Length": str(len(body))}
        connection.request("POST", path, body[:sent], headers)
        yield connection
