"""Who may call what: the two kinds of key, or direct loopback callers when there is no key."""

import base64
import hmac
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import Scope

from app.errors import ForbiddenError, UnauthorizedError
from app.settings import Settings

HEALTH_PATHS = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}

_SCORE_KEY_MAY = re.compile(
    r"POST /v1/models/[^/]+/score"
    r"|GET /v1/models/[^/]+"
    r"|POST /v2/models/[^/]+(/versions/[^/]+)?/infer"
    r"|GET /v2(/|/models/[^/]+(/versions/[^/]+)?(/ready|/config)?)?"
)
_FORWARDING_HEADER = re.compile(rb"forwarded|\bvia\b|real-ip|client-ip|connecting-ip")
_HOST_HEADER = re.compile(r"\[?(.*?)\]?(:\d+)?", re.DOTALL)

Headers = Mapping[bytes, bytes]


class Access:
    def __init__(self, settings: Settings) -> None:
        self._full_keys = [key.get_secret_value().encode() for key in settings.api_key]
        self._score_keys = [key.get_secret_value().encode() for key in settings.score_key]

    def check(self, scope: Scope, headers: Headers) -> bool:
        """Refuse a request that is not allowed, and say whether its caller has full access."""
        if not (self._full_keys or self._score_keys):
            _check_local(scope, headers)
            return True
        key, method = _presented_key(headers.get(b"authorization", b"")), scope["method"]
        full_access = _is_among(key, self._full_keys)
        if not full_access and not _is_among(key, self._score_keys):
            raise UnauthorizedError("Send a valid key as 'Authorization: Bearer <key>'.")
        if not full_access and not _SCORE_KEY_MAY.fullmatch(f"{method} {scope['route_path']}"):
            raise ForbiddenError("This key can only score and read a model's feature list.")
        if b"origin" in headers and method not in ("GET", "HEAD"):
            _check_origin(headers)  # a browser adds a remembered Basic password to any site's form
        return full_access


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Decided without DNS, since anyone can point a name of theirs at 127.0.0.1."""
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _presented_key(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    match scheme.lower():
        case b"bearer":
            return credentials.strip()
        case b"basic":
            try:
                return base64.b64decode(credentials).partition(b":")[2]
            except ValueError:
                pass
    return b""


def _is_among(key: bytes, keys: Iterable[bytes]) -> bool:
    found = False
    for known in keys:  # no early exit, whose timing would tell which key matched
        found |= hmac.compare_digest(key, known)
    return found


def _check_local(scope: Scope, headers: Headers) -> None:
    # uvicorn rewrites the client's address from X-Forwarded-For, so the address alone proves
    # nothing. The Host check stops DNS rebinding.
    host = _HOST_HEADER.fullmatch(headers.get(b"host", b"").decode("latin-1"))
    is_direct = scope["client"] and not _FORWARDING_HEADER.search(b" ".join(headers))
    if not (is_direct and is_loopback(scope["client"][0]) and host and is_loopback(host[1])):
        raise ForbiddenError(
            "Without a key, only direct requests to localhost are served. "
            "Set GMM_API_KEY on the server to accept others."
        )
    _check_origin(headers)


def _check_origin(headers: Headers) -> None:
    origin = headers.get(b"origin")
    if origin is None or headers.get(b"sec-fetch-site") == b"same-origin":
        return
    if origin.partition(b"://")[2] != headers.get(b"host"):
        raise ForbiddenError("Requests from a page of another origin are refused.")
