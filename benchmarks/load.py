"""What the HTTP benchmarks share: random requests in each format, and wrk to send them."""

import io
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import psutil

N_FEATURES, N_COMPONENTS = 16, 8
FEATURES = [f"x{column}" for column in range(N_FEATURES)]
SCORE, INFER = "/v1/models/bench/score", "/v2/models/bench/infer"
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

_random = np.random.default_rng()
_centres = 4 * _random.normal(size=(N_COMPONENTS, N_FEATURES))

_SCRIPT = """
local requests, sent = {}, 0
function init(files)
  for i, name in ipairs(files) do
    local file = io.open(name, "rb")
    requests[i] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""


class Call(NamedTuple):
    path: str
    body: bytes
    headers: dict = {"Content-Type": "application/json"}  # noqa: RUF012


def rows(n):
    """Fresh rows of this run's random mixture."""
    return _centres[_random.integers(N_COMPONENTS, size=n)] + _random.normal(size=(n, N_FEATURES))


def _json(value):
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def as_json(points, path=SCORE):
    return Call(path, _json({"points": points}))


def as_records(points):
    return as_json([dict(zip(FEATURES, row, strict=True)) for row in points.tolist()])


def as_csv(points):
    lines = [",".join(FEATURES), *(",".join(map(str, row)) for row in points.tolist())]
    return Call(
        SCORE, "\n".join(lines).encode(), {"Content-Type": "text/csv", "Accept": "text/csv"}
    )


def as_npy(points):
    np.save(file := io.BytesIO(), points)
    headers = {"Content-Type": "application/x-npy", "Accept": "application/x-npz"}
    return Call(SCORE, file.getvalue(), headers)


def as_json_tensor(points):
    tensor = {"name": "x", "datatype": "FP64", "shape": points.shape, "data": points.ravel()}
    return Call(INFER, _json({"inputs": [tensor]}))


def as_binary_tensor(points):
    tensor = {"name": "x", "datatype": "FP64", "shape": points.shape}
    tensor["parameters"] = {"binary_data_size": points.nbytes}
    head = _json({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    return Call(INFER, head + points.tobytes(), {"Inference-Header-Content-Length": str(len(head))})


def train(server, n_rows=5000, name="bench", **options):
    call = as_npy(rows(n_rows))
    query = {"n_components": N_COMPONENTS, "wait": 100, **options}
    response = server.http.post(
        f"/v1/models/{name}/train", content=call.body, headers=call.headers, params=query
    )
    return response.raise_for_status().json()


def pinned(core, command):
    return ["taskset", "--cpu-list", str(core), *command]


@contextmanager
def wrk(server, calls, seconds, connections=16):
    """Runs wrk on the client's core, sending `calls` in turn. Yields its process."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(calls))]
        for file, call in zip(files, calls, strict=True):
            file.write_bytes(call.body)
        (script := Path(folder, "script.lua")).write_text(_SCRIPT)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", "-s", script]
        command += [
            f"-H{name}: {text}" for name, text in (server.headers | calls[0].headers).items()
        ]
        command += [server.url + calls[0].path, "--", *files]
        with subprocess.Popen(
            pinned(CLIENT_CORE, command), stdout=subprocess.PIPE, text=True
        ) as run:
            yield run


def completed(run):
    """Wait for wrk. Returns its requests and their rate, all of which must have succeeded."""
    report = run.communicate()[0]
    if run.returncode or re.search("Non-2xx|Socket errors", report):
        raise RuntimeError(f"Requests failed:\n{report}")
    count, rate = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.S).groups()
    return int(count), float(rate)


def throughput(server, calls, seconds):
    """Requests a second, and the server's CPU seconds a request."""
    process = psutil.Process(server.process.pid)
    server.http.post(calls[0].path, content=calls[0].body, headers=calls[0].headers)
    before = sum(process.cpu_times()[:2])
    with wrk(server, calls, seconds) as run:
        count, rate = completed(run)
    return rate, (sum(process.cpu_times()[:2]) - before) / count


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names):
    print_row(*names)
    print("|---" * len(names) + "|")
