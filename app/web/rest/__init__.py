"""The REST API under /v1, with health and metrics."""
