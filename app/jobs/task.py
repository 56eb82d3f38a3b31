"""What a job has to do, as the queue stores it."""

from pydantic import BaseModel, Field

from app.store.files import INCOMING
from app.usecases.job_requests import JobRequest


class Task(BaseModel):
    request: JobRequest = Field(alias="order")  # the key in stored jobs
    size: int  # of the upload, in bytes
    interventions: int  # the model's count of them when the job was submitted


def upload_key(job_id: str) -> str:
    return f"{INCOMING}/{job_id}"
