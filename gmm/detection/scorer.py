"""A trained detector's parts, and what they say about rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema
from gmm.detection import explanation, generation
from gmm.detection.baseline.terms import Baseline
from gmm.detection.baseline.transforms import Transforms
from gmm.detection.calibration import Calibration
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Report
from gmm.detection.summaries import Summary
from gmm.detection.views import Views
from gmm.errors import DataError, OptionError
from gmm.model.mixture import Mixture

_FLOAT64 = np.dtype(np.float64)
_UNSEEN_ROWS = 0.1  # what a kind of row counts that training never met: flagged from ten rows on


class Detections(NamedTuple):
    log_density: Floats  # (n,), in the data's own units, given the context
    responsibilities: Floats  # (n, K)
    component: Integers
    p_value: Floats
    is_anomaly: Flags


class EntityDetections(NamedTuple):
    """Those of a detector with an `entity_column`."""

    log_density: Floats
    responsibilities: Floats
    component: Integers
    p_value: Floats
    is_anomaly: Flags
    pooled: Flags  # whether the pool stood in for an entity with few rows, or none


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    baseline: Baseline
    views: Views
    calibration: Calibration
    pool_calibration: Calibration | None  # for the rows of entities without a baseline
    summaries: Sequence[Summary]  # of each feature as it was given
    residuals: Sequence[Summary]  # likewise with its context taken out, and without the `bursts`
    bursts: Floats  # rows that training met in one heavy run, which may or may not recur
    report: Report
    options: DetectorOptions

    @property
    def mixture(self) -> Mixture:
        return self.views.mixture

    @property
    def schema(self) -> Schema:
        """What a row holds: the features, then any time, then any entity."""
        return self.baseline.schema

    @property
    def features(self) -> tuple[str, ...]:
        return self.mixture.schema.features

    @property
    def transforms(self) -> Transforms:
        return self.baseline.transforms

    @property
    def false_alarm_rate(self) -> float:
        return self.options.false_alarm_rate

    @property
    def n_units(self) -> float:
        """The effective sample size: how many independent observations calibrated it."""
        return self.calibration.n_units

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.report.warnings)

    @property
    def threshold(self) -> float | None:
        """The mixture's log-density up to which a complete row is flagged, if that decides."""
        if not self.views.by_density or self.baseline.terms:
            return None
        return -self.calibration.curves[0].threshold(self.false_alarm_rate)

    def matrix(self, X: Any) -> Floats:
        """Callers' rows as a matrix in `schema`."""
        if type(X) is np.ndarray and X.dtype is _FLOAT64 and X.shape[1:] == self._row_shape:
            return X
        if hasattr(X, "to_delayed"):
            raise DataError("only training takes a Dask collection; use map_partitions, or compute")
        return self.schema.encode(X).astype(np.float64, copy=False)

    def score(self, X: Any, false_alarm_rate: float | None = None) -> Detections | EntityDetections:
        """Score the rows X, in which NaN is a missing cell.

        A row is flagged if its p-value is at most `false_alarm_rate`, by default the model's.
        """
        rate = self.options.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        if not 0 < rate < 1:
            raise OptionError(f"false_alarm_rate must lie between 0 and 1, not {rate}")
        given, views = self.matrix(X), self.views
        values, log_jacobian = self.baseline.forward(given)
        surprises, log_density, responsibilities, component, n_missing = views.score(given, values)
        surprise, pool = surprises[-1], self.pool_calibration
        p_value = self.calibration.p_values(surprise, n_missing)
        pooled, n_pooled = self.baseline.pooled(given) if pool else (None, 0)
        if pool and n_pooled:
            counts = None if n_missing is None else n_missing[pooled]
            p_value[pooled] = pool.p_values(surprise[pooled], counts)
        if n_missing is not None:
            empty, weights = n_missing == values.shape[1], views.mixture.weights
            log_density[empty], responsibilities[empty] = 0, weights
            component[empty], p_value[empty] = weights.argmax(), self._p_empty
        if log_jacobian is not None:
            log_density += log_jacobian
        found = log_density, responsibilities, component, p_value, p_value <= rate
        return Detections._make(found) if pooled is None else EntityDetections(*found, pooled)

    def explain(self, X: Any, top: int | None = None) -> list[list[explanation.Reason]]:
        """For each row of X, its `top` features (or all) by their share of the surprise."""
        if top is not None and top < 1:
            raise OptionError(f"top must be at least 1, not {top}")
        given = self.matrix(X)
        return explanation.explain(self.baseline, self.views, given, self.false_alarm_rate, top)

    def impute(self, X: Any) -> tuple[Floats, Floats]:
        """As `Mixture.impute`, in the data's own units and for each row's context."""
        return generation.impute(self.baseline, self.views, self.matrix(X))

    def sample(self, n: int, seed: int | None = None) -> tuple[Floats, Integers]:
        """As `Mixture.sample`, in the data's own units, with training's times and entities."""
        rng = np.random.default_rng(seed)
        return generation.sample(self.baseline, self.views, self.summaries, n, rng)

    def cycles(self, entity: str | None = None) -> list[generation.Cycle]:
        """Each feature's learned cycle and its band, for an `entity` or else for a new one."""
        return generation.cycles(self.baseline, self.views, entity)

    @cached_property
    def _row_shape(self) -> tuple[int] | None:
        """That of rows which need no reading."""
        return None if self.schema.na_values else (len(self.schema.features),)

    @cached_property
    def _p_empty(self) -> float:
        n_rows = self.calibration.n_units * self.calibration.rows_per_unit
        return min(self.report.empty_share + _UNSEEN_ROWS / (n_rows + 1), 1)
