"""The installed product, away from the checkout and without the development dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def uv(*arguments):
    subprocess.run([UV, "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"  # the last commit


# Each installation compiles the kernels anew, so only `make install-test` tries both.
SOURCES = [wheel, git_url] if os.environ.get("INSTALL_FROM_GIT") else [wheel]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", SOURCES)
def test_the_installed_service_trains_scores_and_shows_pages(
    source, tmp_path, monkeypatch, start_server
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uv("venv", "--python", sys.executable, "venv")
    lock = shutil.copy(ROOT / "requirements.lock", tmp_path)
    uv("pip", "install", "--python", "venv", "--constraint", Path(lock).name, source(tmp_path))
    server = start_server(command=(tmp_path / "venv/bin/gmm", "serve"))

    rows, csv = (ROOT / "examples/faithful.csv").read_bytes(), {"Content-Type": "text/csv"}
    job = server.http.post("/v1/models/geyser/train?wait=100", content=rows, headers=csv)
    assert job.status_code == 201, job.text
    assert server.score("geyser", [[3.6, 79], [1.8, 95]])["is_anomaly"] == [False, True]
    assert "eruptions" in server.http.get("/models/geyser").raise_for_status().text
    for path in ("/style.css", "/models/geyser/versions/1/boundary.svg", "/docs"):
        server.http.get(path).raise_for_status()
