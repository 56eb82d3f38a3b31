"""`gmm serve`: check the settings, then run the service under uvicorn."""

import os
import resource
import shutil
import signal
import sys
from contextlib import suppress

import uvicorn
from pydantic import ValidationError

from app import kernels
from app.settings import Settings
from app.telemetry import logs
from app.telemetry.counters import shared_folder
from app.web.access import is_loopback


def serve(host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Serve until SIGTERM or Ctrl-C, then let the requests in progress finish."""
    settings = _checked_settings(host)
    logs.configure(settings.log_level)
    # Once drained, uvicorn raises the signal again. That should be a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    os.environ["GMM_MEMORY_BYTES"] = str(settings.worker_bytes(workers))
    _allow_many_connections()
    kernels.warm_up()  # once for all workers, and while Ctrl-C still exits at once
    try:
        uvicorn.run(
            "app.main:app",
            host=host,
            port=port,
            workers=workers,
            http="app.web.protocol:Protocol",
            lifespan="on",
            ws="none",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a load balancer keeps an idle connection
            timeout_graceful_shutdown=settings.drain_timeout,
            timeout_worker_healthcheck=60,  # a busy machine is no reason to restart a worker
        )
    finally:
        if workers > 1:
            shutil.rmtree(shared_folder(), ignore_errors=True)


def _allow_many_connections() -> None:
    """At the usual soft limit of 1,024 open files, idle connections would lock callers out."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _checked_settings(host: str) -> Settings:
    try:
        settings = Settings()
    except ValidationError as error:
        faults = (f"GMM_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        sys.exit("\n".join(faults))
    if not (settings.api_key or settings.score_key or is_loopback(host)):
        sys.exit(
            f"Serving on {host or 'every address'} needs a key. Set one, for example with\n"
            '  export GMM_API_KEY="$(openssl rand -hex 32)"\n'
            "or leave out --host to serve this machine only."
        )
    return settings
