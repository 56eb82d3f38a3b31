"""The service as an ASGI application: `uvicorn app.main:app`."""

# ruff: noqa: E402
import gc

# At the default of 700, collections take an eighth of the start-up and slow down large batches.
gc.set_threshold(50_000)
# Once glibc has freed a block this large it reuses smaller ones, instead of taking each batch's
# buffers from the kernel page by page.
bytes(8 * 2**20)

from app import logs
from app.settings import Settings
from app.web.application import Application

settings = Settings()
logs.configure(settings.log_level)
app = Application(settings)
