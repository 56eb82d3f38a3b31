"""The fastest established way to score a mixture: scikit-learn's model in ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.mixture import GaussianMixture


def onnx_session(weights, means, covariances):
    """A one-thread float64 session for a mixture with full covariances.

    `session.run(None, {"X": X})` gives component (n, 1), responsibilities (n, K) and log-density
    (n, 1).
    """
    model = GaussianMixture(len(weights))
    model.weights_, model.means_, model.covariances_ = map(np.array, (weights, means, covariances))
    model.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1)
    graph = to_onnx(model, model.means_[:1], options={"score_samples": True})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)
