"""Other languages' standard HTTP clients, at their defaults."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.backends import lacking
from tests.support.server import UVICORN

PROGRAMS = Path(__file__).with_name("callers")


def post(program, calls):
    """The answer to each URL and body."""
    if not shutil.which(program):
        lacking(f"{program} is not on PATH")
    if program == "curl":
        each = [["--http2", "-s", "-w", r"\n", url, "-d", body, "--next"] for url, body in calls]
        command = ["curl", *[word for words in each for word in words][:-1]]
    else:
        start = {"java": [PROGRAMS / "Post.java"], "go": ["run", PROGRAMS / "post.go"]}[program]
        command = [program, *start, *[word for call in calls for word in call]]
    return list(map(json.loads, subprocess.check_output(command).splitlines()))


def two_versions(server, name, source):
    for _ in range(2):
        document = source.http.get("/v1/models/geyser/export").content
        server.http.post(f"/v1/models/{name}/import", content=document).raise_for_status()
    return f"{server.url}/v1/models/{name}"


@pytest.mark.parametrize("program", ["curl", "java", "go"])
def test_bodies_arrive(server, geyser, program):
    model = two_versions(server, f"called-by-{program}", server)
    one, many, refused, done = post(
        program,
        [
            (f"{model}/score", '{"points": [[1.8, 95]]}'),
            (f"{model}/score", json.dumps({"points": [[3.6, 79]] * 9000})),
            (f"{model}/rollback", '{"expected": 99}'),
            (f"{model}/rollback", '{"expected": 2}'),
        ],
    )
    assert (one["is_anomaly"], len(many["p_value"])) == ([True], 9000)
    assert (refused["status"], done["version"]) == (409, 1)


def test_a_body_that_plain_uvicorn_drops_is_an_error(server, geyser, start_server):
    plain = start_server(command=UVICORN, GMM_TRAINERS=0)
    model = two_versions(plain, "lost", server)
    calls = [(f"{model}/{route}", '{"expected": 99}') for route in ("rollback", "score", "train")]
    for answer in post("curl", calls):
        assert answer["status"] == 400
        assert "gmm serve" in answer["detail"]
    assert plain.http.get(model).json()["version"] == 2
