"""Scoring traffic that runs while a test does something else."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx


@contextmanager
def scoring(server, ref, points, clients=4):
    """Yields a list that fills with responses. A broken connection fails the test."""
    responses, done = [], threading.Event()

    def call():
        # A new connection each time, so that the calls spread over the workers.
        headers = server.headers | {"Connection": "close"}
        with httpx.Client(
            base_url=server.url, headers=headers, trust_env=False, timeout=60
        ) as http:
            while not done.wait(0.002):
                responses.append(http.post(f"/v1/models/{ref}/score", json={"points": points}))

    with ThreadPoolExecutor(clients) as pool:
        callers = [pool.submit(call) for _ in range(clients)]
        try:
            yield responses
        finally:
            done.set()
    for caller in callers:
        caller.result()
