"""The service as an ASGI application: `uvicorn app.main:app`."""

# ruff: noqa: E402
import sys

from app import memory

memory.tune()  # first, as it also speeds up the imports
# A short request needs the interpreter's lock several times, and a batch's thread holds it so long.
sys.setswitchinterval(0.0001)

from app.settings import Settings
from app.telemetry import logs
from app.web.application import create_app

settings = Settings()
logs.configure(settings.log_level)
app = create_app(settings)
