from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.backends import S3, PostgreSQL
from tests.support.data import FAITHFUL_FEATURES, faithful
from tests.support.server import Server


def pytest_collection_modifyitems(items):
    """Files that start servers go first, so that the last process does not finish long alone."""
    items.sort(key=lambda item: item.path.is_relative_to(Path(__file__).with_name("gmm")))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One keyless service for the whole run. Tests keep apart by the names of their models."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def geyser(server):
    """The description of `geyser`, a model of Old Faithful on `server` that no test may change."""
    return server.train("geyser", faithful(), features=FAITHFUL_FEATURES, n_components=2)["model"]


@pytest.fixture(scope="session")
def postgres():
    with PostgreSQL() as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    with S3() as running:
        yield running


@pytest.fixture
def start_server(tmp_path):
    """Starts services of this test's own, with the arguments of `Server`, and stops them after."""
    with ExitStack() as stack:
        yield lambda folder=tmp_path, **options: stack.enter_context(Server(folder, **options))
