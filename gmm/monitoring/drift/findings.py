"""What a drift test reports, as plain values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureShift:
    feature: str
    p_value: float
    distance: float  # the largest change in the share of a level, or of the cells below a value
    missing: float
    expected_missing: float


@dataclass(frozen=True)
class ShareShift:
    component: int
    p_value: float
    share: float
    expected_share: float


@dataclass(frozen=True)
class CorrelationShift:
    features: list[str]
    component: int | None  # None where all share one covariance
    p_value: float
    correlation: float
    expected_correlation: float


@dataclass(frozen=True)
class Group:
    size: int
    share: float
    centre: dict[str, float | str | None]  # None for a level that training did not see
    rows: list[int]
    p_value: float  # that training missed such a group by chance


@dataclass(frozen=True)
class Drift:
    """The lists hold what moved, the clearest first. A shift's p-value allows for all the tests."""

    drifted: bool
    p_value: float
    level: float
    n_rows: int
    n_empty_rows: int  # left out, as in training
    flagged_share: float
    features: list[FeatureShift]
    components: list[ShareShift]
    correlations: list[CorrelationShift]
    groups: list[Group]
