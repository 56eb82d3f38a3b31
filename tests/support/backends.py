"""Real PostgreSQL and an S3 server, on loopback ports."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from moto.server import ThreadedMotoServer

from tests.support.server import free_port


def lacking(reason):
    """Skip the test, or with SKIP_NOTHING set, fail it."""
    (pytest.fail if os.environ.get("SKIP_NOTHING") else pytest.skip)(reason)


@contextmanager
def suspended(processes):
    def tell(signal):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                signal(process)

    tell(psutil.Process.suspend)
    try:
        yield
    finally:
        tell(psutil.Process.resume)


class PostgreSQL:
    def __init__(self):
        # Debian keeps the server's programs off the PATH.
        places = [*os.get_exec_path(), *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
        self.pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join(places))
        if not self.pg_ctl:
            lacking("PostgreSQL is not installed (no pg_ctl)")
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.port = free_port()
        self.url = f"postgresql://gmm@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self.folder = tempfile.mkdtemp()
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("init", "-o", "--username gmm --auth trust --no-sync -E UTF8 --no-locale")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off")

    def stop(self):
        self._run("stop", "--mode", "immediate")

    def new_database(self):
        """The URL of an empty one."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"

    @contextmanager
    def frozen(self):
        parent = psutil.Process(
            int(Path(self.folder, "data/postmaster.pid").read_text().split()[0])
        )
        with suspended([parent]), suspended(parent.children()):
            yield

    def _run(self, *arguments):
        command = [self.pg_ctl, "--silent", "--pgdata", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True)


class S3:
    """Has the bucket `models`, whose content outlasts a stop."""

    def __init__(self):
        self.port = free_port()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": "us-east-1",
        }

    def __enter__(self):
        self.start()
        url = self.environment["AWS_ENDPOINT_URL"]
        httpx.put(f"{url}/models", trust_env=False).raise_for_status()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self._server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._server.start()

    def stop(self):
        self._server.stop()

    @contextmanager
    def frozen(self):
        """As for a stopped process, the kernel accepts connections and nobody answers."""
        self.stop()
        try:
            with socket.create_server(("127.0.0.1", self.port), backlog=1000):
                yield
        finally:
            self.start()
