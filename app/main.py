"""The service as an ASGI application: `uvicorn app.main:app`."""

from app import logs
from app.settings import Settings
from app.web.application import Application

settings = Settings()
logs.configure(settings.log_level)
app = Application(settings)
