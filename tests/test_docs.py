import json
import re

import pytest

from tests.support.docs import ROOT, run_examples
from tests.support.server import Server


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The examples train `geyser`, which no test may do on `server`."""
    with Server(tmp_path_factory.mktemp("docs")) as running:
        yield running


def test_the_readme_gets_to_a_flagged_point(service):
    printed = run_examples("README.md", service)
    score = json.loads(re.search(r'\{"model":"geyser".*?\}', printed)[0])
    assert score["is_anomaly"] == [False, True]


def test_the_api_examples_run(service):
    assert '"is_anomaly":[false,true]' in run_examples("docs/api.md", service)


def test_the_library_examples_run(server):
    assert "[False  True]" in run_examples("docs/library.md", server)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_names_code_that_exists():
    page = ROOT / "docs/architecture.md"
    links = re.findall(r"\[`([\w.]+)`\]\((.+?\.py)\)", page.read_text())
    assert len(links) > 20
    for name, file in links:
        defined = re.findall(r"(?:def |class |^)(\w+)", (page.parent / file).read_text(), re.M)
        assert set(name.split(".")) <= set(defined), (name, file)


def test_the_fleet_guide_gets_to_an_explained_alert(service):
    score = json.loads(run_examples("docs/fleet.md", service))
    assert (score["is_anomaly"], score["pooled"]) == ([False, True, False], [False, False, True])
    ((reason,),) = filter(None, score["explanation"])
    assert reason["feature"] == "requests"
    assert [reason[x] for x in ("low", "expected", "high")] == pytest.approx([80, 100, 120], abs=6)
