"""A mixture that flags anomalies at a promised false-alarm rate."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import ValidationError

from gmm import threads
from gmm.arrays import Flags, Floats, Integers
from gmm.data.inputs import as_partitioned
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.detection import explanation, training
from gmm.detection.calibration import Calibration
from gmm.detection.marginals import Marginals
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Description, Document, Report
from gmm.detection.summaries import Summary
from gmm.detection.transforms import Transforms
from gmm.errors import DataError, GMMError, OptionError
from gmm.fitting.em import Progress, no_progress
from gmm.model.mixture import Mixture
from gmm.monitoring.alignment import matching_order
from gmm.monitoring.comparison import Comparison, compare
from gmm.monitoring.drift import Drift, drift
from gmm.monitoring.update import update
from gmm.monitoring.update.levels import widened, with_levels_in
from gmm.options import Start


class Detections(NamedTuple):
    log_density: Floats  # (n,), in the data's own units
    responsibilities: Floats  # (n, K)
    component: Integers
    p_value: Floats
    is_anomaly: Flags


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Column transforms, one mixture, and its calibration. Callers keep their own units."""

    mixture: Mixture
    transforms: Transforms
    calibration: Calibration
    summaries: list[Summary]
    report: Report
    options: DetectorOptions

    @classmethod
    def fit(
        cls,
        X: Any,
        sample_weight: Any = None,
        *,
        schema: Schema | None = None,
        groups: Any = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Self:
        """Learn what is normal in the rows of X. See `DetectorOptions`.

        Rows with the same label in `groups`, such as one customer's, count as one observation.
        """
        settings = DetectorOptions.parse(options)
        data = as_partitioned(X, schema, sample_weight, groups)
        with threads.serial_blas():
            return cls(*training.train(data, settings, progress or no_progress), settings)

    def __repr__(self) -> str:
        return f"<Detector at a false-alarm rate of {self.false_alarm_rate:g}: {self.mixture!r}>"

    @property
    def schema(self) -> Schema:
        return self.mixture.schema

    @property
    def features(self) -> tuple[str, ...]:
        return self.schema.features

    @property
    def false_alarm_rate(self) -> float:
        return self.options.false_alarm_rate

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.report.warnings)

    @property
    def threshold(self) -> float:
        """The mixture's log-density at and below which a complete row is flagged."""
        return self.calibration.curves[0].threshold(self.false_alarm_rate)

    @property
    def nbytes(self) -> int:
        """About how much memory this takes once it has scored rows with gaps."""
        mixture = self.mixture
        listed = sum(2 * len(curve.log_p) for curve in self.calibration.curves)
        listed += sum(
            2 * len(summary.values) + 2 * len(summary.edges) for summary in self.summaries
        )
        listed += len(self.report.trace) + len(self.report.set_aside.rows)
        levels = sum(
            3 * table.nbytes + 64 * table.shape[1] for table in mixture.categories.values()
        )
        by_lane = mixture.blocks[0].nbytes * (mixture.n_components + 8)
        return int(20_000 + 40 * listed + 3 * mixture.blocks.nbytes + by_lane + levels)

    def score(self, X: Any, false_alarm_rate: float | None = None) -> Detections:
        """Score rows; missing cells (NaN) are marginalised."""
        rate = self.options.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        if not 0 < rate < 1:
            raise OptionError(f"false_alarm_rate must lie between 0 and 1, not {rate}")
        values, log_jacobian = self.transforms.forward(self.mixture.matrix(X))
        log_density, shares, n_missing = self.mixture.evaluate(values)
        component, p_value, flags = self.calibration.curves[0].judge(log_density, shares, rate)
        if n_missing:
            gaps = self._count_gaps(values)
            rows = np.flatnonzero(gaps)
            levels = self._marginals.equivalent(values[rows])
            p_value[rows] = self.calibration.p_values(levels, gaps[rows])
            flags = p_value <= rate
        if log_jacobian is not None:
            log_density += log_jacobian
        return Detections(log_density, shares, component, p_value, flags)

    def explain(self, X: Any) -> list[list[explanation.Reason]]:
        """For each row, its features ranked by their share of the surprise."""
        values = self.mixture.matrix(X).astype(np.float64, copy=False)
        self._count_gaps(values)
        return explanation.explain(self.mixture, self.transforms, values)

    def impute(self, X: Any) -> tuple[Floats, Floats]:
        """As `Mixture.impute`, in the data's own units."""
        given = self.mixture.matrix(X)
        values = self.transforms.forward(given)[0]
        filled, deviations = self.mixture.fill(values, self.transforms.moments)
        return np.where(np.isnan(given), filled, given), deviations

    def sample(self, n: int, seed: int | None = None) -> tuple[Floats, Integers]:
        """As `Mixture.sample`, in the data's own units."""
        values, components = self.mixture.sample(n, seed)
        return self.transforms.backward(values, np.arange(values.shape[1])), components

    def drift(self, X: Any, level: float = 0.01) -> Drift:
        """Test whether a batch has moved from the training rows, at a false-alarm `level`."""
        return drift(self, X, level)

    def compare(self, other: "Detector", X: Any = None) -> Comparison:
        """How far `other` is from this version, and on which rows of X their flags differ."""
        return compare(self, other, X)

    def update(
        self,
        X: Any,
        sample_weight: Any = None,
        forgetting: float = 0.0,
        progress: Progress | None = None,
        *,
        schema: Schema | None = None,
        groups: Any = None,
    ) -> "Detector":
        """A new version that has also learned X; the old rows lose `forgetting` of their weight.

        New levels are named by a DataFrame, or by a `schema` that lists them after the known ones.
        """
        schema = schema or with_levels_in(self.schema, X)
        batch = Rows.of(X, schema, sample_weight, groups)
        with threads.serial_blas():
            return update(widened(self, schema), batch, forgetting, progress or no_progress)

    def aligned_to(self, live: "Detector") -> "Detector":
        """The same detector, its components numbered as `live`'s where they correspond."""
        if any(
            {*getattr(self.schema, n)} != {*getattr(live.schema, n)} for n in ("features", "levels")
        ):
            return self
        rows, own = self.sample(2000 + 50 * self.mixture.n_components, seed=0)
        theirs = live.score(live.schema.translate(rows, self.schema))
        shares = theirs.responsibilities * np.where(theirs.is_anomaly, 0.01, 1)[:, None]
        order = matching_order(own, shares, self.mixture.n_components)
        return replace(self, mixture=self.mixture.reordered(order))

    def describe(self) -> Description:
        parameters = self.mixture.to_dict()
        parameters["categories"] = {
            self.features[int(j)]: t for j, t in parameters["categories"].items()
        }
        return Description(
            **dict(self.report),
            **parameters,
            features=list(self.features),
            levels={name: list(levels) for name, levels in self.schema.levels.items()},
            transforms=dict(self.transforms.by_feature),
            n_components=self.mixture.n_components,
            false_alarm_rate=self.false_alarm_rate,
            false_alarm_interval=list(self.calibration.interval(self.false_alarm_rate)),
            threshold=self.threshold,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold, from which `from_dict` rebuilds this bit for bit."""
        document = Document(
            features=list(self.features),
            levels={name: list(levels) for name, levels in self.schema.levels.items()},
            mixture=Start.model_validate(self.mixture.to_dict()),
            transforms=dict(self.transforms.by_feature),
            calibration=self.calibration,
            summaries=self.summaries,
            options=self.options,
            report=self.report,
        )
        return document.model_dump(mode="json")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        try:
            stored = Document.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the document"
            raise GMMError(f"not a usable model: {where}: {fault['msg']}") from None
        schema = Schema(tuple(stored.features), {k: tuple(v) for k, v in stored.levels.items()})
        mixture = Mixture(**dict(stored.mixture), schema=schema)
        if not set(stored.transforms) <= set(schema.features) - set(schema.levels):
            raise GMMError("not a usable model: a transform names no numeric feature")
        if len(stored.report.floor) != len(mixture.numeric):
            raise GMMError("not a usable model: there must be one floor for each numeric feature")
        if len(stored.summaries) != len(schema.features):
            raise GMMError("not a usable model: there must be one summary for each feature")
        transforms = Transforms(schema, stored.transforms)
        return cls(
            mixture, transforms, stored.calibration, stored.summaries, stored.report, stored.options
        )

    @functools.cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self.mixture)

    def _count_gaps(self, values: Floats) -> Integers:
        gaps: Integers = np.isnan(values).sum(axis=1)
        if len(empty := np.flatnonzero(gaps == values.shape[1])):
            raise DataError(
                f"row {empty[0]} has no observed value, so it cannot be scored", int(empty[0])
            )
        return gaps
