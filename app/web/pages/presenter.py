"""A detector feature by feature, as its page and its plots present it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

import gmm
from app.errors import InvalidError
from gmm.arrays import Floats
from gmm.detection.generation import Cycle
from gmm.detection.summaries import Summary

PlotKind = Literal["trace", "criterion", "feature", "boundary", "density", "cycle"]


@dataclass(frozen=True)
class Feature:
    """One column. Its means and deviations are in the mixture's units, one a component."""

    detector: gmm.Detector
    position: int

    @property
    def name(self) -> str:
        return self.detector.features[self.position]

    @property
    def levels(self) -> tuple[str, ...] | None:
        return self.detector.schema.levels.get(self.name)

    @property
    def is_transformed(self) -> bool:
        return self.name in self.detector.transforms.by_feature

    @property
    def is_continuous(self) -> bool:
        return not self.levels and len(self.summary.values) > 1

    @property
    def role(self) -> str:
        if self.levels:
            return f"category with {len(self.levels):,} levels"
        return "number, on a log-like scale" if self.is_transformed else "number"

    @property
    def summary(self) -> Summary:
        """Of what the mixture models: the cells, less what their context explains."""
        return self.detector.residuals[self.position]

    @property
    def missing(self) -> float:
        return self.detector.summaries[self.position].missing

    @cached_property
    def dimension(self) -> int:
        """Its place among the numeric columns."""
        return int(self.detector.mixture.numeric.searchsorted(self.position))

    @property
    def means(self) -> Floats:
        return self.detector.mixture.means[:, self.dimension]

    @cached_property
    def deviations(self) -> Floats:
        return np.sqrt(self.detector.mixture.variances[:, self.dimension])

    @property
    def separation(self) -> float:
        """The variance between the components over that within them."""
        weights = self.detector.mixture.weights
        between = weights @ (self.means - weights @ self.means) ** 2
        return float(between / (weights @ self.deviations**2))

    def span(self, deviations: float) -> tuple[float, float]:
        reach = deviations * self.deviations
        return (self.means - reach).min(), (self.means + reach).max()

    def forward(self, values: Floats | list[float]) -> Floats:
        """From the data's units to the mixture's."""
        rows = np.full((len(values), len(self.detector.features)), np.nan)
        rows[:, self.position] = values
        return self.detector.transforms.forward(rows)[0][:, self.position]

    def backward(self, values: Floats) -> Floats:
        return self.detector.transforms.backward(values, np.array(self.position))

    def typical(self, component: int) -> list[float]:
        """A component's median and central 95%, in the data's units."""
        scores = np.array([0, -1.96, 1.96])
        return list(self.backward(self.means[component] + scores * self.deviations[component]))

    def likeliest(self, component: int) -> tuple[str, float]:
        """A component's likeliest level and its probability."""
        probabilities = self.detector.mixture.categories[self.position][component, :-1]
        return self.detector.schema.levels[self.name][probabilities.argmax()], probabilities.max()


class Presenter:
    """What a version's page and its plots show."""

    def __init__(self, detector: gmm.Detector, entity: str | None = None) -> None:
        """Cycles are those of `entity`, if the detector knows it, or else of the pool."""
        self.detector = detector
        column, schema = detector.options.entity_column or "", detector.schema
        self.entities = schema.levels.get(column, ())
        code = schema.converters[column](entity) if self.entities else np.nan  # as in scoring
        self.entity = self.entities[int(code)] if code < len(self.entities) else None
        self.features = [Feature(detector, j) for j in range(len(detector.features))]

    @cached_property
    def cycles(self) -> list[Cycle]:
        return self.detector.cycles(self.entity)

    def cycle(self, index: int | None) -> Cycle:
        if index is None or not 0 <= index < len(self.cycles):
            raise InvalidError(f"this model has {len(self.cycles)} cycles, counted from 0")
        return self.cycles[index]

    def feature(self, position: int | None) -> Feature:
        if position is None or not 0 <= position < len(self.features):
            raise InvalidError(f"a feature's position is from 0 to {len(self.features) - 1}")
        return self.features[position]

    def pair(self, x: int | None, y: int | None) -> list[Feature]:
        """The plane of `x` and `y`; without one, the plane that best parts the components."""
        if x is not None or y is not None:
            chosen = [self.feature(x), self.feature(y)]
            if x != y and all(feature.is_continuous for feature in chosen):
                return chosen
        continuous = [feature for feature in self.features if feature.is_continuous]
        best = sorted(continuous, key=lambda feature: -feature.separation)[:2]
        return sorted(best, key=lambda feature: feature.position) if len(best) == 2 else []
