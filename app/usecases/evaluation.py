"""How well one or two versions pick out the anomalies among labelled rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from app import tables
from app.errors import InvalidError
from app.store.registry import LoadedModel, Registry
from app.usecases.options import EvaluateOptions
from app.usecases.resources import Skipped
from app.usecases.scoring import Scoring
from gmm.monitoring.evaluation import RATES, OperatingPoint, evaluate


class VersionEvaluation(BaseModel):
    model: str
    version: int
    n_rows: int
    n_anomalies: int
    auroc: float = Field(description="The chance that an anomaly outranks a normal row.")
    average_precision: float
    rates: list[OperatingPoint] = Field(
        description="At each rate: the shares of normal rows (false_alarms) and of anomalies "
        "(recall) that are flagged, and the share of flags that are anomalies (precision)."
    )


class EvaluationReport(VersionEvaluation):
    other: VersionEvaluation | None = Field(description="The second version, at the same rates.")
    skipped: Skipped


@dataclass(frozen=True)
class Evaluator:
    """Labelled rows are no traffic, so the metrics do not count them."""

    scoring: Scoring
    registry: Registry

    def report(
        self, model: LoadedModel, upload: tables.Upload, usual_rates: Iterable[float] = RATES
    ) -> EvaluationReport:
        options = EvaluateOptions.parse(upload.options)
        if (options.label_column is None) == (options.labels is None):
            raise InvalidError("Name the label_column, in which true or 1 marks an anomaly.")
        versions = [model, *([self.registry.load(options.other)] if options.other else [])]
        own_rates = [version.detector.false_alarm_rate for version in versions]
        rates = np.atleast_1d(options.false_alarm_rates or [*usual_rates, *own_rates])
        found = []
        for version in versions:  # each reads the columns that it needs
            batch = upload.rows(version.detector.schema, label_column=options.label_column)
            if batch.sample_weight is not None:
                raise InvalidError("Evaluation counts each row once: leave out the weights.")
            labels = np.asarray(options.labels if batch.labels is None else batch.labels)
            p_values = self.scoring.scores(version, batch.points)["p_value"]
            named = {"model": version.name, "version": version.version}
            found.append(named | vars(evaluate(p_values, labels, rates)))
        other = found[1] if options.other else None
        return EvaluationReport.model_validate(
            found[0] | {"other": other, "skipped": batch.skipped}
        )
