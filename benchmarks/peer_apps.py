"""What the service is measured against, for `uvicorn --factory`."""

import io
import os
from itertools import chain
from operator import itemgetter

import numpy as np
import orjson
import polars as pl
from fastapi import FastAPI, Request, Response

from benchmarks.load import FEATURES
from benchmarks.peers import onnx_session


def onnx():
    """FastAPI + ONNX Runtime at their leanest: no key, validation, p-values or metrics.

    orjson and Polars read and write, each in the quickest of the ways that were tried.
    """
    model = orjson.loads(os.environ["PEER_MODEL"])
    session = onnx_session(model["weights"], model["means"], model["covariances"])
    pick, types = itemgetter(*FEATURES), dict.fromkeys(FEATURES, pl.Float64)
    api = FastAPI()

    def score(points):
        component, responsibilities, log_density = session.run(None, {"X": points})
        return {
            "log_density": log_density.ravel(),
            "responsibilities": responsibilities,
            "component": component.ravel(),
            "is_anomaly": log_density.ravel() <= model["threshold"],
        }

    def as_json(scores):
        body = orjson.dumps(scores, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    @api.post("/arrays")
    async def arrays(request: Request):
        return as_json(score(np.array(orjson.loads(await request.body())["points"], np.float64)))

    @api.post("/records")
    async def records(request: Request):
        cells = chain.from_iterable(map(pick, orjson.loads(await request.body())["points"]))
        return as_json(score(np.fromiter(cells, np.float64).reshape(-1, len(FEATURES))))

    @api.post("/csv")
    async def csv(request: Request):
        scores = score(pl.read_csv(await request.body(), schema=types).to_numpy(order="c"))
        for k, column in enumerate(scores.pop("responsibilities").T):
            scores[f"responsibilities_{k}"] = column
        pl.DataFrame(scores).write_csv(file := io.BytesIO())
        return Response(file.getvalue(), media_type="text/csv")

    api.get("/readyz")(lambda: {})
    return api
