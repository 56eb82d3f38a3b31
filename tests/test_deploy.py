"""The files that run the image, as far as they can be checked without an engine or a cluster."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from app import memory
from app.settings import Settings
from tests.support.backends import lacking
from tests.support.data import faithful

ROOT = Path(__file__).parents[1]
COMPOSE = [ROOT / "compose.yaml", ROOT / "deploy/compose.yaml"]
MANIFESTS = sorted(ROOT.glob("deploy/kubernetes/*.yaml"))


def test_every_variable_is_a_setting():
    files = [ROOT / "Dockerfile", ROOT / "docs/deployment.md", *COMPOSE, *MANIFESTS]
    used = {name for file in files for name in re.findall(r"GMM_(\w+)", file.read_text())}
    assert "MODELS_DIR" in used
    assert used <= {name.upper() for name in Settings.model_fields}


def test_the_manifests_name_this_version():
    version = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]["version"]
    images = {image for file in MANIFESTS for image in re.findall("image: (.*)", file.read_text())}
    assert images == {f"gmm-service:{version}"}


def test_the_manifests_fit_the_schemas_of_kubernetes():
    validator = Path(sys.executable).with_name("kubernetes-validate")
    result = subprocess.run([validator, "--strict", *MANIFESTS], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("passed for resource") == 5


@pytest.mark.parametrize("file", COMPOSE, ids=["single", "replicas"])
def test_compose_accepts_the_file_but_not_without_a_key(file):
    if not shutil.which("docker-compose"):
        lacking("docker-compose is not on PATH")

    def check(key):
        secrets = {"GMM_API_KEY": key, "POSTGRES_PASSWORD": "secret", "S3_SECRET": "secret"}
        command = ["docker-compose", "--file", file, "config", "--quiet"]
        return subprocess.run(command, env=os.environ | secrets, capture_output=True, text=True)

    assert (result := check("secret")).returncode == 0, result.stderr
    assert "GMM_API_KEY" in check("").stderr


def test_the_alerts_fire_when_they_should():
    if not shutil.which("promtool"):
        lacking("promtool is not on PATH")
    command = ["promtool", "test", "rules", ROOT / "tests/alerts.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_alerts_read_series_that_exist_before_any_score(server):
    rules = (ROOT / "deploy/alerts.yml").read_text()
    server.train("unscored", faithful(), n_components=1)
    lines = server.http.get("/metrics").text.splitlines()
    fresh = [line for line in lines if "model=" not in line or 'model="unscored"' in line]
    assert set(re.findall(r"gmm_\w+", rules)) <= {re.split("[{ ]", line)[0] for line in fresh}


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/pod/scorer", "pod/memory.max"),
        ("4:memory:/docker/1\n3:cpu:/docker/1", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_budget_comes_from_the_containers_limit(tmp_path, groups, file):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    assert memory.share(1, tmp_path) <= 4 * 2**30
    write("proc/self/cgroup", groups)
    write("sys/fs/cgroup/pod/scorer/memory.max", "max\n")
    write(f"sys/fs/cgroup/{file}", f"{2**30}\n")
    assert memory.share(2, tmp_path) == 2**29
