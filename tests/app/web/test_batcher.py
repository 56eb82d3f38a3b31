import asyncio

import numpy as np
import pytest

from app.store.documents import Origin
from app.store.registry import LoadedModel
from app.web.batcher import Batcher
from gmm import Detector
from tests.support.data import two_blobs


@pytest.fixture(scope="module")
def models():
    return [
        LoadedModel("m", k, Detector.fit(two_blobs(), n_components=k), Origin()) for k in (1, 2)
    ]


def together(calls, abandoned=()):
    async def run():
        batcher = Batcher()
        futures = [batcher.score(*call) for call in calls]
        for at in abandoned:
            futures.pop(at).cancel()
        return await asyncio.gather(*futures)

    return asyncio.run(run())


def test_each_request_gets_what_it_would_alone(models):
    rng, calls = np.random.default_rng(0), []
    for _ in range(40):
        points = rng.normal(0, 4, (rng.integers(1, 12), 2))
        points[rng.random(points.shape) < 0.1] = np.nan
        calls.append((models[rng.integers(2)], points, [None, 0.3][rng.integers(2)]))
    for (model, points, rate), scores in zip(calls, together(calls), strict=True):
        np.testing.assert_equal(scores, model.detector.score(points, rate)._asdict())


def test_a_bad_or_abandoned_request_costs_the_others_nothing(models):
    good, bad = ((models[0], np.full((1, 2), x), None) for x in (0, np.inf))
    assert together([good, bad]) == [None, None]
    (scores,) = together([good, good], abandoned=[0])
    assert scores["p_value"] == models[0].detector.score(good[1]).p_value
