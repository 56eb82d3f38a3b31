"""A client for the service. It takes arrays, records, DataFrames and files."""

from app.client.client import Client
from app.client.results import Job, Model, Scores
from app.client.transport import ClientError

__all__ = ["Client", "ClientError", "Job", "Model", "Scores"]
