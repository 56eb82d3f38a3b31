import numpy as np
import pytest

from tests.support.data import FAITHFUL_FEATURES, faithful
from tests.support.server import Server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A service with keys and tight limits, and `geyser` trained."""
    with Server(
        tmp_path_factory.mktemp("guarded"),
        GMM_API_KEY="full-new,full-old",
        GMM_SCORE_KEY="score-only",
        GMM_LOG_LEVEL="debug",
        GMM_MAX_BODY_BYTES=1_000_000,
        GMM_MAX_BATCH_BYTES=800_000,
        GMM_MAX_BUFFERED_BYTES=500_000,
        GMM_MAX_BATCH_CELLS=4000,
        GMM_MAX_EXPLAINED_CELLS=100,
        GMM_MAX_REQUESTS=8,
        GMM_BODY_TIMEOUT=2,
    ) as running:
        running.train("geyser", faithful(), features=FAITHFUL_FEATURES, n_components=2)
        yield running


@pytest.fixture(scope="session")
def shop(server):
    """The name of a model on `server` with a numeric and a categorical feature."""
    kinds = ["small", "large"]
    rows = [{"price": 10 + 90 * (i % 2) + i % 17 / 7, "kind": kinds[i % 2]} for i in range(200)]
    server.train("shop", rows, n_components=2, transform="none")
    return "shop"


@pytest.fixture(scope="session")
def hosts(server):
    """The name of a model on `server` with a time and an entity column."""
    noise = np.random.default_rng(0).normal(size=(96, 2))
    rows = [
        {"load": 50 * host + x, "at": f"2026-01-0{1 + hour // 24}T{hour % 24:02}:00Z", "host": name}
        for hour, pair in enumerate(noise.tolist())
        for host, (name, x) in enumerate(zip("ab", pair, strict=True))
    ]
    server.train("hosts", rows, time_column="at", entity_column="host")
    return "hosts"
