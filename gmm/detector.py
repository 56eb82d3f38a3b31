"""The public detector: a scorer that can also be trained, monitored and stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gmm import threads
from gmm.data import frames
from gmm.data.inputs import as_partitioned
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.detection import document, training
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Description, Effect
from gmm.detection.scorer import Scorer
from gmm.detection.summaries import LEAST_ROWS
from gmm.fitting.em import Progress, no_progress
from gmm.monitoring import alignment, comparison, drift, evaluation, update


@dataclass(frozen=True, eq=False, repr=False)
class Detector(Scorer):
    """Flags anomalies at a promised false-alarm rate. Callers keep their own units."""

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
        """Learn what is normal in the rows of X.

        Parameters
        ----------
        X : (n, columns) array, DataFrame or Dask collection
            NaN is a missing cell. Rows that depend on their neighbours must be in order, or have a
            timestamp.
        sample_weight : (n,), optional
            Frequencies.
        schema : Schema, optional
            Names an array's columns.
        groups : (n,), optional
            Rows with the same label, such as one customer's, count as one observation.
        progress : callable, optional
            Is told the stage, the iteration and the log-likelihood. It may raise to stop.
        false_alarm_rate : float, default 0.01
            The share of new normal rows that gets flagged.
        flag_by : "auto" or "density"
            The fine and the coarse view together, or a threshold on the mixture's density.
        time_column, entity_column : str, optional
            The columns whose cycles and levels become the baseline. Scoring then needs them.
        timezone : str, default "UTC"
            The clock of the cycles, and of times without an offset.
        contamination : float or "auto", default 0
            An upper bound on the share of training rows that are anomalies.
        label_column : str, optional
            True or 1 marks a known anomaly, which is not learned from.
        direction : "both", "up", "down", or one of these by column
            The side of its expected value on which a cell can raise a flag.
        transform : "auto", "none", "log", or one of these by column
        na_values, day_first
            Further spellings of a missing cell, and whether 03/04/2024 is in April.
        **options
            Also those of `gmm.fit`, for the mixture.
        """
        settings = DetectorOptions.parse(options)
        data = as_partitioned(X, schema, sample_weight, groups, settings)
        with threads.serial_blas():
            return cls(**vars(training.train(data, settings, progress or no_progress)))

    def __repr__(self) -> str:
        return f"<Detector at a false-alarm rate of {self.false_alarm_rate:g}: {self.mixture!r}>"

    @property
    def nbytes(self) -> int:
        """About how much memory this takes once it has scored rows with missing cells."""
        mixture, views = self.mixture, self.views
        pool = self.pool_calibration.curves if self.pool_calibration else []
        listed = sum(2 * len(x.log_p) for x in (*self.calibration.curves, *pool, *views.curves))
        listed += sum(3 * len(each.values) for each in (*self.summaries, *self.residuals))
        listed += len(self.report.trace) + len(self.report.set_aside.rows)
        listed += 4 * sum(map(len, self.schema.levels.values()))
        arrays = [x for term in self.baseline.terms for x in (term.table, term.keys)]
        for each in (mixture, *(x for ensemble in views.ensembles for x in ensemble.members)):
            arrays += [each.blocks, each.means, *each.categories.values()]
        by_lane = 2 * mixture.blocks[0].nbytes * (mixture.n_components + 8)
        fixed = 20_000 + 40_000 * bool(views.ensembles)
        return int(fixed + 40 * listed + 3 * sum(x.nbytes for x in arrays) + by_lane)

    def evaluate(
        self, X: Any, labels: Any, false_alarm_rates: Sequence[float] | None = None
    ) -> evaluation.Evaluation:
        """How well the rows X are ranked and flagged, where `labels` (n,) marks the anomalies."""
        rates = false_alarm_rates or (*evaluation.RATES, self.false_alarm_rate)
        return evaluation.evaluate(self.score(X).p_value, labels, rates)

    def drift(self, X: Any, level: float = 0.01) -> drift.Drift:
        """Test whether a batch has moved from the training rows, at a false-alarm `level`."""
        return drift.drift(self, X, level)

    def compare(self, other: "Detector", X: Any = None) -> comparison.Comparison:
        """How far `other` is from this version, and on which rows of X their flags differ.

        Each reads a DataFrame as it would to score it. An array is in this version's schema.
        """
        return comparison.compare(self, other, X)

    def update(
        self,
        X: Any,
        sample_weight: Any = None,
        forgetting: float = 0.0,
        progress: Progress | None = None,
        *,
        schema: Schema | None = None,
        groups: Any = None,
    ) -> Self:
        """A new version that has also learned X; the old rows lose `forgetting` of their weight.

        New levels and entities are named by a DataFrame, or by a `schema` that lists them after the
        known ones. Rows that the model's `label_column` marks, if X has it, are left out.
        """
        batch = Rows.of(X, schema or self.schema.widened(X), sample_weight, groups)
        if (label := self.options.label_column) in (frames.by_name(X) or ()):
            marked = Schema((str(label),), flags=(str(label),)).encode(X)[:, 0] > 0
            batch = batch.weighted(batch.frequencies * ~marked)
        with threads.serial_blas():
            return update.update(self, batch, forgetting, progress or no_progress)

    def aligned_to(self, live: "Detector") -> Self:
        """The same detector, its components numbered as `live`'s where they correspond."""
        mixture = self.mixture.reordered(alignment.matching_order(self, live))
        return replace(self, views=replace(self.views, mixture=mixture))

    def describe(self) -> Description:
        """The mixture's parameters, the baseline in brief, and how training went."""
        baseline, names, parameters = self.baseline, self.schema.features, self.mixture.to_dict()
        parameters["categories"] = {names[int(j)]: t for j, t in parameters["categories"].items()}
        shares: dict[tuple[str, str], float] = {}
        for term in (term for term in baseline.terms if term.share >= 0.005):
            key = names[term.column], term.period or names[term.key or 0]
            shares[key] = shares.get(key, 0) + term.share
        counts = np.zeros(0) if baseline.entity_rows is None else baseline.entity_rows
        return Description(
            **dict(self.report),
            **parameters,
            features=list(self.features),
            levels={name: list(levels) for name, levels in self.mixture.schema.levels.items()},
            time_column=None if baseline.time is None else names[baseline.time],
            entity_column=None if baseline.entity is None else names[baseline.entity],
            n_entities=int((counts >= LEAST_ROWS).sum()),
            transforms=dict(self.transforms.by_feature),
            baseline=[Effect(feature=f, context=c, share=x) for (f, c), x in shares.items()],
            n_components=self.mixture.n_components,
            n_units=self.n_units,
            false_alarm_rate=self.false_alarm_rate,
            false_alarm_interval=list(self.calibration.interval(self.false_alarm_rate)),
            threshold=self.threshold,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold, from which `from_dict` rebuilds this bit for bit."""
        return document.to_dict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The detector that `to_dict` of this or an earlier release wrote."""
        return document.from_dict(cls, values)
