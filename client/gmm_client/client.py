"""The service's routes as methods."""

import functools
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self
from urllib.parse import quote

from gmm_client import batches, bodies
from gmm_client.bodies import Rows
from gmm_client.codec import from_json
from gmm_client.errors import ClientError
from gmm_client.results import Job, Model, Scores
from gmm_client.transport import Transport

Json = dict[str, Any]
OnProgress = Callable[[Job], None] | None
_POLL_SECONDS = 1


class Client:
    """`url` defaults to GMM_URL or this machine, and `key` to GMM_API_KEY or GMM_SCORE_KEY.

    A request may take `timeout` seconds, and is retried up to `retries` times where that is safe.
    In the methods, `ref` is name, name@3 or name@alias; `rows` are an array, lists, records, a
    DataFrame or a file's path; `options` are those of the HTTP API. Failures raise `ClientError`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 4,
    ) -> None:
        self._transport = Transport(url, key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.http.close()

    def train(
        self,
        name: str,
        rows: Rows = None,
        *,
        wait: bool = True,
        on_progress: OnProgress = None,
        **options: Any,
    ) -> Job:
        """Fit a new version. Returns the job once it has succeeded, or at once without `wait`."""
        job = self._submit(_model(name, "train"), rows, options)
        return self.wait(job, on_progress) if wait else job

    def update(
        self,
        ref: str,
        rows: Rows,
        *,
        wait: bool = True,
        on_progress: OnProgress = None,
        **options: Any,
    ) -> Job:
        """Fold rows into a model, as a new version."""
        job = self._submit(_model(ref, "update"), rows, options)
        return self.wait(job, on_progress) if wait else job

    def preview(self, name: str, rows: Rows = None, **options: Any) -> Json:
        """How `train` would read the columns. Nothing is fitted."""
        answer: Any = self._submit(_model(name, "train"), rows, {**options, "dry_run": True})
        return (self.wait(answer)["preview"] or {}) if "status" in answer else dict(answer)

    def wait(self, job: Job | str, on_progress: OnProgress = None) -> Job:
        """The job once it has succeeded. `on_progress` sees it about once a second until then."""
        job = self.job(job) if isinstance(job, str) else job
        while job["status"] in ("queued", "running"):
            if on_progress:
                on_progress(job)
            job = self._call("GET", _job(job["id"]), wait=_POLL_SECONDS)
        if job["status"] != "succeeded":
            raise ClientError.of(job["error"] or {"detail": "the job was cancelled", "status": 409})
        return job

    def job(self, id: str) -> Job:
        job: Job = self._call("GET", _job(id))
        return job

    def cancel(self, id: str) -> Job:
        job: Job = self._call("DELETE", _job(id))
        return job

    def score(
        self,
        ref: str,
        rows: Rows,
        *,
        batch_rows: int | None = None,
        on_progress: Callable[[int], None] | None = None,
        **options: Any,
    ) -> Scores:
        """Score any number of rows, `batch_rows` at a time. `on_progress` gets the number done."""
        rows = bodies.normalized(rows)
        if not batch_rows and (whole := batches.whole_file(rows, options)):
            try:
                return self._score(ref, [whole], options, on_progress)
            except ClientError as error:
                if error.status != 413:
                    raise
        parts = batches.cut(rows, options, batch_rows or batches.BATCH_ROWS)
        return self._score(ref, parts, options, on_progress)

    def evaluate(self, ref: str, rows: Rows, labels: Any = None, **options: Any) -> Json:
        """What each false-alarm rate would catch. Give `labels`, or name a `label_column`."""
        return self._post(_model(ref, "evaluate"), rows, {"labels": labels, **options})

    def impute(self, ref: str, rows: Rows, **options: Any) -> Json:
        return self._post(_model(ref, "impute"), rows, options)

    def sample(self, ref: str, n: int, seed: int | None = None) -> Json:
        return self._post(_model(ref, "sample"), None, {"n": n, "seed": seed})

    def drift(self, ref: str, rows: Rows, **options: Any) -> Json:
        return self._post(_model(ref, "drift"), rows, options)

    def compare(self, ref: str, other: str, rows: Rows = None, **options: Any) -> Json:
        return self._post(_model(ref, "compare"), rows, {"other": other, **options})

    def model(self, ref: str) -> Model:
        model: Model = self._call("GET", _model(ref))
        return model

    def models(self) -> Iterator[Json]:
        return self._pages("/v1/models")

    def versions(self, name: str) -> Iterator[Json]:
        return self._pages(_model(name, "versions"))

    def history(self, name: str) -> Iterator[Json]:
        """The moves of the model's aliases, newest first."""
        return self._pages(_model(name, "history"))

    def jobs(self) -> Iterator[Json]:
        return self._pages("/v1/jobs")

    def promote(
        self, name: str, version: int, alias: str = "live", expected: int | None = None
    ) -> Json:
        """Point `alias` at a version; with `expected`, only if it points to that one now."""
        path = _model(name, "aliases", alias)
        return self._change("PUT", path, version=version, expected=expected)

    def rollback(self, name: str, expected: int | None = None) -> Json:
        return self._change("POST", _model(name, "rollback"), expected=expected)

    def delete(self, ref: str, all_versions: bool = False) -> None:
        self._transport.send("DELETE", _model(ref), options={"all": all_versions}, repeatable=False)

    def _score(
        self,
        ref: str,
        cut: Iterable[batches.Batch],
        options: Json,
        on_progress: Callable[[int], None] | None,
    ) -> Scores:
        parts: list[Scores] = []
        done = 0
        for batch in cut:
            repeated_rows = len(parts[0]) if batch.repeated_lines else 0
            accept = bodies.JSON if batch.is_short or _needs_json(options) else bodies.NPZ
            path = _model(ref, "score")
            try:
                response = self._transport.send("POST", path, batch.body, {}, {"Accept": accept})
            except ClientError as error:
                error.renumber(row=done - repeated_rows, line=batch.omitted_lines)
                raise
            parts.append(part := batch.own(Scores.of(response), repeated_rows))
            # A promotion between two batches must not mix versions.
            ref, done = f"{part.model}@{part.version}", done + len(part)
            if on_progress:
                on_progress(done)
        if not parts:
            raise ClientError("there are no rows", 422)
        return Scores.join(parts)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return from_json(self._transport.send(method, path, options=options).content)

    def _change(self, method: str, path: str, **fields: Any) -> Json:
        body = bodies.encode(None, fields)
        return dict(self._transport.send(method, path, body, repeatable=False).json())

    def _post(self, path: str, rows: Rows, options: Json) -> Json:
        response = self._transport.send("POST", path, bodies.encode(rows, options))
        return dict(from_json(response.content))

    def _submit(self, path: str, rows: Rows, options: Json) -> Job:
        # With the key, a repeated request finds the job that the first one made.
        key = {"Idempotency-Key": options.pop("idempotency_key", None) or uuid.uuid4().hex}
        body = bodies.encode(rows, options)
        job: Job = self._transport.send("POST", path, body, {"wait": 0}, key).json()
        return job

    def _pages(self, path: str) -> Iterator[Json]:
        page = self._call("GET", path, limit=1000)
        yield from page["items"]
        while page["next"]:
            page = self._call("GET", path, limit=1000, after=page["next"])
            yield from page["items"]


def _needs_json(options: Json) -> bool:
    """npz is quicker for many rows, but has no place for nulls or nested text."""
    asked = options.get("outputs") or ()
    has_text = any(map(options.get, ("explain", "id_column", "on_error")))
    return has_text or "explanation" in asked or "error" in asked


def _model(*parts: str) -> str:
    return _path("models", *parts)


def _job(id: str) -> str:
    return _path("jobs", id)


@functools.lru_cache
def _path(*parts: str) -> str:
    if odd := [part for part in parts if not part.strip(".") or "/" in part]:
        raise ClientError(f"{odd[0]!r} is not a name", 422)  # it would lead to another route
    return "/v1/" + "/".join(quote(part, safe="@") for part in parts)
