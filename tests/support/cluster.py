"""A Dask scheduler and one-thread workers, each a process of its own on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack

from distributed import Client

from tests.support.server import free_port


class Cluster:
    """Keywords in capitals are the workers' environment."""

    def __init__(self, folder, n_workers=2, **environment):
        self.folder, self.n_workers, self.port = folder, n_workers, free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
        self.workers = []

    def __enter__(self):
        self._stack = ExitStack()
        with self._stack:
            self._start("scheduler", "--port", str(self.port))
            self.client = self._stack.enter_context(
                Client(self.address, timeout=120, set_as_default=False)
            )
            self.replenish()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def replenish(self):
        """Start workers until there are `n_workers`."""
        options = "--nthreads", "1", "--no-nanny", "--local-directory", str(self.folder)
        while len(self.workers) < self.n_workers:
            self.workers.append(self._start("worker", self.address, *options))
        self.client.wait_for_workers(self.n_workers, timeout=120)

    def kill_worker(self):
        """`kill -9` the worker that holds the most."""
        held, pids = self.client.has_what(), self.client.run(os.getpid)
        pid = pids[max(held, key=lambda worker: len(held[worker]))]
        (victim,) = (worker for worker in self.workers if worker.pid == pid)
        victim.kill()
        victim.wait()
        self.workers.remove(victim)

    def n_tasks(self):
        """Results that the workers hold."""
        return sum(map(len, self.client.has_what().values()))

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / f"{role}.log").open("a") as log:
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process
