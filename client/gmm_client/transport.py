"""Requests that are retried where that is safe, and fail with the service's own explanation."""

import functools
import os
import random
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from gmm_client.bodies import Body
from gmm_client.codec import to_json
from gmm_client.errors import ClientError

DEFAULT_URL = "http://127.0.0.1:8000"
_LONGEST_PAUSE = 30  # seconds


class Transport:
    def __init__(self, url: str | None, key: str | None, timeout: float, retries: int) -> None:
        keys = os.environ.get("GMM_API_KEY") or os.environ.get("GMM_SCORE_KEY") or ""
        key = (key or keys.split(",")[0]).strip()
        url = url or os.environ.get("GMM_URL") or DEFAULT_URL
        self.retries = retries
        try:
            self.http = httpx.Client(
                base_url=url if "://" in url else f"http://{url}",
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            )
        except httpx.InvalidURL as error:
            raise ClientError(f"the service's URL is not valid: {error}", 400) from None
        # Joining a path to the base takes httpx a fifth of a short call.
        self._url = functools.lru_cache(lambda path: self.http.build_request("GET", path).url)

    def send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        options: Mapping[str, Any] = {},
        headers: Mapping[str, str] = {},
        repeatable: bool = True,
    ) -> httpx.Response:
        """A request that is not `repeatable` is retried only if it cannot have been acted on."""
        for attempt in count():
            pause = 0.2 * 2**attempt
            try:
                response = self._send_once(method, path, body or Body(b""), options, headers)
            except httpx.TransportError as failure:
                url = self.http.base_url.copy_with(userinfo=b"")
                error = ClientError(f"no answer from {url}: {failure}")
                again = repeatable or isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if response.is_success:
                    return response
                error = _refusal(response)
                again = error.status == 429 or (repeatable and error.status in (502, 503, 504))
                with suppress(KeyError, ValueError):
                    pause = int(response.headers["retry-after"])
            if not again or attempt >= self.retries:
                break
            time.sleep(min(pause, _LONGEST_PAUSE) * random.uniform(1, 1.25))
        raise error

    def _send_once(
        self,
        method: str,
        path: str,
        body: Body,
        options: Mapping[str, Any],
        headers: Mapping[str, str],
    ) -> httpx.Response:
        options = {**body.options, **options}
        query = {name: _to_text(value) for name, value in options.items() if value is not None}
        headers, rows = {"Content-Type": body.media_type, **headers}, body.content
        with rows.open("rb") if isinstance(rows, Path) else nullcontext(rows) as content:
            return self.http.request(
                method, self._url(path), content=content, params=query or None, headers=headers
            )


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _refusal(response: httpx.Response) -> ClientError:
    try:
        return ClientError.of(response.json())
    except (ValueError, KeyError, TypeError):  # from a proxy, say
        return ClientError(f"{response.status_code} {response.reason_phrase}", response.status_code)
