"""Scoring: the one function behind every transport."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from app import tables
from app.costs import spend
from app.errors import InvalidError, TooLargeError
from app.settings import Settings
from app.store.registry import LoadedModel
from app.telemetry.metrics import Metrics
from app.usecases.options import ScoreOptions
from gmm.arrays import Flags, Floats

T = TypeVar("T")
Columns = dict[str, Any]  # by name, an array or a list with one entry a row

# The detector gets rows in slices, which bounds its scratch memory and lets abandoned work stop.
_SLICE_BYTES = 2**23
_SLICE_SECONDS = 0.05
_ALWAYS = ("id", "error")  # their own options ask for these, whatever `outputs` says


@dataclass(frozen=True)
class Scoring:
    settings: Settings
    metrics: Metrics

    def answer(
        self,
        model: LoadedModel,
        batch: tables.Batch,
        options: ScoreOptions,
        write: Callable[[Columns], T],
        scores: Columns | None = None,
    ) -> T:
        """`write` the outputs that `options` ask for, and only then count the rows as scored.

        `scores` are the batch's, if they are known already.
        """
        points, rate = batch.points, options.false_alarm_rate
        reasons = None
        if options.explains and options.explain != "flagged":  # first, as it may be refused
            reasons = self.explain(model, points, options.top)
        scores = scores or self.scores(model, points, rate)
        columns = batch.annotate(scores)
        if options.explain == "flagged":
            reasons = self._explain_only(model, points, columns["is_anomaly"], options.top)
        if options.outputs:
            columns = _chosen(columns, options.outputs)
        if reasons is not None:
            columns["explanation"] = reasons
        answer = write(columns)
        rate = rate or model.detector.false_alarm_rate
        self.metrics.count_scores(model.name, points, scores["p_value"], rate, model.version)
        return answer

    def scores(self, model: LoadedModel, points: Floats, rate: float | None = None) -> Columns:
        """Every score of each of `points`, which are rows in the model's schema."""
        n_rows, detector = len(points), model.detector
        scratch, seconds = self.charge(model, points)
        if scratch <= _SLICE_BYTES and seconds <= _SLICE_SECONDS:
            return detector.score(points, rate)._asdict()
        columns: Columns = {}
        for rows in _slices(n_rows, scratch, seconds):
            for name, values in detector.score(points[rows], rate)._asdict().items():
                if name not in columns:
                    columns[name] = np.empty((n_rows, *values.shape[1:]), values.dtype)
                columns[name][rows] = values
        return columns

    def charge(self, model: LoadedModel, points: Floats) -> tuple[int, float]:
        """Spend what scoring `points` will cost: so many bytes of scratch memory, and seconds."""
        n_rows, cost = len(points), model.cost
        check_batch(model, n_rows, self.settings)
        for_missing, seconds = cost.of_scoring(points)
        scratch = n_rows * cost.scratch_bytes
        spend(n_rows * cost.score_bytes + min(scratch, _SLICE_BYTES) + for_missing, seconds)
        return scratch, seconds

    def explain(self, model: LoadedModel, points: Floats, top: int | None = None) -> list[Any]:
        """Each row's reasons."""
        most = self.settings.max_explained_cells // len(model.detector.features)
        if len(points) > most:
            raise TooLargeError(
                f"At most {most:,} rows of this model are explained at once "
                '(GMM_MAX_EXPLAINED_CELLS). Split the batch, or use explain="flagged".'
            )
        kept, scratch, seconds = model.cost.of_explaining(points, top)
        spend(kept + min(scratch, _SLICE_BYTES), seconds)
        reasons: list[Any] = []
        for rows in _slices(len(points), scratch, seconds):
            reasons += model.detector.explain(points[rows], top)
        return reasons

    def _explain_only(
        self, model: LoadedModel, points: Floats, chosen: Flags, top: int | None
    ) -> list[Any]:
        spend(8 * len(points))
        reasons: list[Any] = [[]] * len(points)
        rows = np.flatnonzero(chosen)
        for row, ranked in zip(rows.tolist(), self.explain(model, points[rows], top), strict=True):
            reasons[row] = ranked
        return reasons


def _chosen(columns: Columns, outputs: Sequence[str]) -> Columns:
    if "pooled" in outputs and "pooled" not in columns:
        raise InvalidError("outputs: only a model with an entity_column has 'pooled'")
    if "error" in outputs and "error" not in columns:
        raise InvalidError("outputs: 'error' needs on_error=flag")
    return {name: columns[name] for name in columns if name in outputs or name in _ALWAYS}


def check_batch(model: LoadedModel, n_rows: int, settings: Settings) -> None:
    most = settings.max_batch_cells // model.cost.cells
    if n_rows > most:
        raise TooLargeError(
            f"{n_rows:,} rows are too many for one request: this model takes {most:,} "
            "(GMM_MAX_BATCH_CELLS). Split the batch."
        )


def _slices(n_rows: int, nbytes: int, seconds: float) -> Iterator[slice]:
    """Cut rows that cost this much in all. Between slices, abandoned work stops."""
    size = max(1, int(n_rows / max(1, nbytes / _SLICE_BYTES, seconds / _SLICE_SECONDS)))
    for start in range(0, n_rows, size):
        spend()
        yield slice(start, start + size)
