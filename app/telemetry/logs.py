"""Logs as one JSON object a line, each with the id of the request that caused it."""

import itertools
import logging
import re
import secrets
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_CALLERS_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_OWN_IDS = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count())
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def identify_request(given: bytes | None) -> str:
    """The current request's id from here on: its caller's, if that is safe to log and to echo."""
    id = given.decode() if given and _CALLERS_ID.fullmatch(given) else next(_OWN_IDS)
    _request_id.set(id)
    return id


class JsonFormatter(logging.Formatter):
    """Writes a record's `extra` fields as keys of their own."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": _request_id.get(),
            "exception": record.exc_info and self.formatException(record.exc_info),
            **{key: value for key, value in vars(record).items() if key not in _NOT_EXTRA},
        }
        present = {key: value for key, value in entry.items() if value is not None}
        return orjson.dumps(present, default=str).decode()


def configure(level: str = "info") -> None:
    """Send this process's logs to standard error. Libraries are heard from `warning` up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("app").setLevel(level.upper())

    # uvicorn's own lines join ours, and the service's request log replaces its access log.
    server, access = logging.getLogger("uvicorn"), logging.getLogger("uvicorn.access")
    server.setLevel(level.upper())
    server.handlers, server.propagate = [], True
    access.handlers, access.propagate = [], False
