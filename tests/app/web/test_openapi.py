import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.support.server import Server


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A service whose models these tests may ruin."""
    limits = {"GMM_MAX_BATCH_CELLS": 100_000, "GMM_JOB_TIMEOUT": 60}
    with Server(tmp_path_factory.mktemp("openapi"), **limits) as running:
        yield running


def test_the_documentation_page_needs_no_outside_assets(scratch):
    validate(scratch.http.get("/openapi.json").json())
    assets = re.findall(r'(?:src|href)="([^"]+)"', scratch.http.get("/docs").text)
    assert len(assets) >= 2
    for asset in assets:
        assert asset.startswith("/docs/")
        assert scratch.http.get(asset).status_code == 200


def test_every_example_works_and_is_answered_as_documented(scratch):
    document = scratch.http.get("/openapi.json").json()
    tried = set()
    for template, operations in document["paths"].items():
        path = template.format(name="geyser", ref="geyser", alias="first", version=1, id=0)
        for method, operation in operations.items():
            required = [x for x in operation.get("parameters", []) if x.get("required")]
            assert all(x.get("examples") or x["name"] == "id" for x in required), path
            described = operation.get("requestBody", {}).get("content", {}).get("application/json")
            for example in described["examples"].values() if described else ():
                response = scratch.http.request(method, path, json=example["value"])
                assert response.is_success, (path, response.text)
                answer = operation["responses"][str(response.status_code)]["content"]
                for part, value in [
                    (described, example["value"]),
                    (answer["application/json"], response.json()),
                ]:
                    schema = part["schema"] | {"components": document["components"]}
                    jsonschema.Draft202012Validator(schema).validate(value)
                tried.add(operation["operationId"])
    assert tried >= {"train", "update", "score", "evaluate", "import_model", "compare", "infer"}
    assert tried >= {"impute", "sample", "drift"}


def test_schemathesis_finds_no_500_and_no_response_off_its_schema(scratch, tmp_path):
    scratch.train("fuzzed", [[i % 7, i % 11] for i in range(77)], n_components=1)
    # Half of the requests name a real model; the others would stop at a 404.
    (tmp_path / "schemathesis.toml").write_text(
        '[dictionaries.models]\nvalues = ["fuzzed"]\n[parameters]\n'
        '"path.ref" = { dictionary = "models", probability = 0.8 }\n'
        '"path.name" = { dictionary = "models", probability = 0.8 }\n'
    )
    checks = "not_a_server_error,status_code_conformance"
    checks += ",content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{scratch.url}/openapi.json"]
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "12", "--seed", "1"]
    command += ["--exclude-operation-id", "delete_model", "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
