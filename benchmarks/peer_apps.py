"""What the service is measured against, for `uvicorn --factory`."""

import os

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

from benchmarks.peers import onnx_session


def onnx():
    """FastAPI + ONNX Runtime + orjson at their leanest: no key, validation, p-values or metrics."""
    model = orjson.loads(os.environ["PEER_MODEL"])
    session = onnx_session(model["weights"], model["means"], model["covariances"])
    api = FastAPI()

    @api.post("/score")
    async def score(request: Request):
        points = np.array(orjson.loads(await request.body())["points"], dtype=np.float64)
        component, responsibilities, log_density = session.run(None, {"X": points})
        scores = {
            "log_density": log_density.ravel(),
            "responsibilities": responsibilities,
            "component": component.ravel(),
            "is_anomaly": log_density.ravel() <= model["threshold"],
        }
        body = orjson.dumps(scores, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    api.get("/readyz")(lambda: {})
    return api


def empty():
    """The most that uvicorn can do: take the body and answer `{}`."""
    headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"{}"})

    return app
