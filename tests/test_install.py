"""The installed product, away from the checkout and without the development dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
OWN_APP = """
import sys
from importlib.util import find_spec
from gmm_client import Client

assert not any(map(find_spec, ["gmm", "pydantic", "polars", "pyarrow", "orjson"]))
with Client(sys.argv[1]) as client:
    flags = client.score("geyser", [[3.6, 79], [1.8, 120]]).is_anomaly
    print(flags.tolist(), len(client.score("geyser", sys.argv[2])))
"""


def uv(*arguments):
    subprocess.run([UV, "--quiet", *arguments], check=True)


def wheel(folder, project=""):
    """Built by way of the sdist."""
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT / project)
    return next(folder.glob("*.whl"))


def git_url(folder, project=""):
    return f"git+{ROOT.as_uri()}" + f"#subdirectory={project}" * bool(project)  # the last commit


def install(package, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    uv("venv", "--python", sys.executable, "venv")
    lock = shutil.copy(ROOT / "requirements.lock", folder)
    uv("pip", "install", "--python", "venv", "--constraint", Path(lock).name, package)


def copy_kernels(folder):
    """Give the installation this checkout's compiled kernels, but for those that read text."""
    (packages,) = folder.glob("venv/lib/*/site-packages")
    for file in (*ROOT.glob("gmm/**/*.nb?"), *ROOT.glob("app/**/*.nb?")):
        if not file.name.startswith("text."):
            copy = packages / file.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(file, copy)


# Compiling every kernel takes half a minute, so only `make install-test` does, from both sources.
THOROUGH = bool(os.environ.get("INSTALL_FROM_GIT"))
SOURCES = [wheel, git_url] if THOROUGH else [wheel]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", SOURCES)
def test_the_installed_service_trains_scores_and_shows_pages(
    source, tmp_path, monkeypatch, start_server
):
    install(source(tmp_path), tmp_path, monkeypatch)
    if not THOROUGH:
        copy_kernels(tmp_path)
    server = start_server(command=(tmp_path / "venv/bin/gmm", "serve"))
    assert "compiling the kernels" in server.log

    rows, csv = (ROOT / "examples/faithful.csv").read_bytes(), {"Content-Type": "text/csv"}
    job = server.http.post("/v1/models/geyser/train?wait=100", content=rows, headers=csv)
    assert job.status_code == 201, job.text
    assert server.score("geyser", [[3.6, 79], [1.8, 95]])["is_anomaly"] == [False, True]
    assert "eruptions" in server.http.get("/models/geyser").raise_for_status().text
    for path in ("/style.css", "/models/geyser/versions/1/boundary.svg", "/docs"):
        server.http.get(path).raise_for_status()
    listed = subprocess.check_output(["venv/bin/gmm", "list", "--url", server.url], text=True)
    assert "geyser" in listed
    example = subprocess.check_output(["venv/bin/python", ROOT / "examples/library.py"], text=True)
    assert "flagged: waiting is 95" in example


@pytest.mark.parametrize("source", SOURCES)
def test_the_client_installs_alone_and_scores_beside_another_app(
    source, tmp_path, monkeypatch, server, geyser
):
    install(source(tmp_path, "client"), tmp_path, monkeypatch)
    Path("app").mkdir()
    Path("app/__init__.py").touch()
    Path("app/main.py").write_text(OWN_APP)
    command = ["venv/bin/python", "-m", "app.main", server.url, ROOT / "examples/faithful.csv"]
    assert subprocess.check_output(command, text=True) == "[False, True] 272\n"
