"""The files that run the image, as far as they can be checked without an engine or a cluster."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from app.settings import Settings
from tests.support.backends import lacking

ROOT = Path(__file__).parents[1]
COMPOSE = [ROOT / "compose.yaml", ROOT / "deploy/compose.yaml"]
MANIFESTS = sorted(ROOT.glob("deploy/kubernetes/*.yaml"))


def test_every_variable_is_a_setting():
    files = [ROOT / "Dockerfile", ROOT / "docs/deployment.md", *COMPOSE, *MANIFESTS]
    used = {name for file in files for name in re.findall(r"GMM_(\w+)", file.read_text())}
    assert "MODELS_DIR" in used
    assert used <= {name.upper() for name in Settings.model_fields}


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
