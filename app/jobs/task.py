"""What a job has to do, as the queue stores it."""

from pydantic import BaseModel

from app.store.files import INCOMING
from app.usecases.job_requests import JobRequest


class Task(BaseModel):
    order: JobRequest
    size: int  # of the upload, in bytes
    interventions: int  # the model's count when the job was ordered


def upload_key(job_id: str) -> str:
    return f"{INCOMING}/{job_id}"
