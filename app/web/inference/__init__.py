"""The Open Inference Protocol under /v2, as KServe and Triton clients speak it."""
