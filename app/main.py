"""The service as an ASGI application: `uvicorn app.main:app`."""

# ruff: noqa: E402
from app import memory

memory.tune()  # first, as it also speeds up the imports

from app import logs
from app.settings import Settings
from app.web.application import create_app

settings = Settings()
logs.configure(settings.log_level)
app = create_app(settings)
