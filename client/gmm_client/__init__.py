"""A client for gmm-service. It takes arrays, records, DataFrames and files."""

from gmm_client.client import Client
from gmm_client.errors import ClientError
from gmm_client.results import Job, Model, Scores

__all__ = ["Client", "ClientError", "Job", "Model", "Scores"]
