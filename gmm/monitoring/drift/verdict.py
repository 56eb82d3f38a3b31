"""Run every test on a batch, and share the level out between them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.data.schema import refuse_infinity
from gmm.errors import DataError, OptionError
from gmm.monitoring.drift import shifts
from gmm.monitoring.drift.findings import CorrelationShift, Drift, FeatureShift, Group, ShareShift
from gmm.monitoring.drift.groups import dense_groups
from gmm.monitoring.drift.shifts import Samples

if TYPE_CHECKING:
    from gmm.detector import Detector

# Rows unlike any in training get half of the level, since with few training rows a small new
# group can only just be told from a rare old one.
_UNHEARD_OF, _TAIL, _FEATURES, _SHARES, _CORRELATIONS = 0.5, 0.15, 0.25, 0.05, 0.05
_GROUP_LEVEL = 0.05
_LISTED_PAIRS = 20


def drift(detector: "Detector", X: Any, level: float) -> Drift:
    if not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, not {level}")
    given = detector.mixture.matrix(X).astype(np.float64, copy=False)
    if np.isinf(given).any():
        refuse_infinity(given, detector.features)
    numbers = np.flatnonzero(~np.isnan(given).all(axis=1))
    if not len(numbers):
        raise DataError("there are no rows with a value to test for drift")
    batch = given if len(numbers) == len(given) else given[numbers]
    scores, report, calibration = detector.score(batch), detector.report, detector.calibration
    aside = report.set_aside
    trained = max(report.n_rows, calibration.n_units) + aside.n_rows
    worth = Samples(calibration.n_units, max(len(batch) / calibration.rows_per_unit, 1))
    recorded = replace(worth, left_out=aside.n_rejected / trained)
    fitted = replace(worth, left_out=aside.n_rows / trained)
    # Components on a handful of units differ from fold to fold, and the p-values say little.
    k = detector.mixture.n_components
    ranked = replace(worth, training=worth.training / (k if worth.training < 10 * k else 1))

    ranks = shifts.ranks(scores.p_value, not _varied(detector).any(), ranked)
    beyond, tail = shifts.in_tail(ranks, len(batch), replace(ranked, left_out=recorded.left_out))
    features = _features(detector, batch, recorded)
    shares, correlations = [], []
    if report.converged and not detector.options.prior:  # else the mixture is not the rows' image
        shares = _shares(detector, scores.responsibilities, fitted)
        correlations = _correlations(detector, batch, fitted)
    p_value = min(
        _adjusted(beyond, _UNHEARD_OF),
        _adjusted(tail, _TAIL),
        *(shift.p_value for found in (features, shares, correlations) for shift in found[:1]),
    )
    return Drift(
        drifted=p_value <= level,
        p_value=p_value,
        level=level,
        n_rows=len(given),
        n_empty_rows=len(given) - len(batch),
        flagged_share=float(scores.is_anomaly.mean()),
        features=[shift for shift in features if shift.p_value <= level],
        components=[shift for shift in shares if shift.p_value <= level],
        correlations=[shift for shift in correlations if shift.p_value <= level],
        groups=_groups(detector, batch, numbers, ranks, ranked),
    )


def _features(detector: "Detector", batch: Floats, samples: Samples) -> list[FeatureShift]:
    found, n_levels = [], detector.schema.n_levels
    for j, (name, summary) in enumerate(zip(detector.features, detector.summaries, strict=True)):
        cells = np.ascontiguousarray(batch[:, j])
        p, distance = shifts.in_feature(summary, cells, n_levels.get(j), samples)
        p, missing = _adjusted(p, _FEATURES / batch.shape[1]), float(np.isnan(cells).mean())
        found.append(FeatureShift(name, p, distance, missing, summary.missing))
    return sorted(found, key=lambda shift: (shift.p_value, -shift.distance))


def _shares(detector: "Detector", responsibilities: Floats, samples: Samples) -> list[ShareShift]:
    weights, shares = detector.mixture.weights.tolist(), responsibilities.mean(axis=0).tolist()
    p_values = shifts.in_shares(detector.mixture, responsibilities, samples)
    return [
        ShareShift(k, _adjusted(p_values[k], _SHARES / len(weights)), shares[k], weights[k])
        for k in np.argsort(p_values, kind="stable").tolist()
    ]


def _correlations(detector: "Detector", batch: Floats, samples: Samples) -> list[CorrelationShift]:
    """Between columns with many values, where the mixture keeps correlations at all."""
    mixture, summaries = detector.mixture, detector.summaries
    varied = _varied(detector)
    first, second = np.nonzero(np.triu(varied & varied[:, None], 1))
    if mixture.structure.diagonal or not len(first):
        return []
    # One wild cell would decide a correlation.
    low, high = np.array([(each.values[0], each.values[-1]) for each in summaries]).T
    values = detector.transforms.forward(np.where((batch < low) | (batch > high), np.nan, batch))[0]
    statistics = Rows(values, detector.schema).statistics(mixture)
    observed = np.array([1 - summaries[j].missing for j in mixture.numeric])
    p_values, found, expected = (
        table[:, first, second]
        for table in shifts.in_correlations(
            mixture, statistics, _ridge(detector), observed, samples
        )
    )
    names = [detector.features[j] for j in mixture.numeric]
    clearest = np.argsort(p_values, axis=None, kind="stable")[:_LISTED_PAIRS]
    return [
        CorrelationShift(
            [names[first[pair]], names[second[pair]]],
            int(k) if len(p_values) == mixture.n_components else None,
            _adjusted(p_values[k, pair], _CORRELATIONS / p_values.size),
            float(found[k, pair]),
            float(expected[k, pair]),
        )
        for k, pair in zip(*np.unravel_index(clearest, p_values.shape), strict=True)
    ]


def _varied(detector: "Detector") -> Flags:
    """The numeric columns that take many values."""
    summaries = [detector.summaries[j] for j in detector.mixture.numeric]
    return np.array([len(summary.values) > 16 for summary in summaries], bool)


def _ridge(detector: "Detector") -> Floats:
    """What regularisation added to the variances of a component of average weight."""
    mixture, strength = detector.mixture, detector.report.regularization
    within = mixture.weights @ mixture.variances
    overall = within + mixture.weights @ (mixture.means - mixture.weights @ mixture.means) ** 2
    auto = detector.options.regularization == "auto"
    ridge: Floats = strength * (
        within / (within / overall).mean() if auto else overall / (1 + strength)
    )
    return ridge


def _groups(
    detector: "Detector", batch: Floats, numbers: Integers, ranks: Floats, samples: Samples
) -> list[Group]:
    """Dense groups that alone put more rows in the tail than the whole batch should."""

    def chance(rows: Integers | slice) -> float:
        return max(min(*shifts.in_tail(ranks[rows], len(batch), samples), 1), 1e-300)

    if chance(slice(None)) > _GROUP_LEVEL:
        return []
    groups, transforms, levels = [], detector.transforms, detector.schema.levels
    for rows, centre in dense_groups(detector.mixture, transforms.forward(batch)[0], ranks):
        if (p_value := chance(rows)) <= _GROUP_LEVEL:
            cells = transforms.backward(centre, np.arange(len(centre))).tolist()
            named = {
                name: (*levels[name], None)[int(cell)] if name in levels else cell
                for name, cell in zip(detector.features, cells, strict=True)
            }
            share = len(rows) / len(batch)
            groups.append(Group(len(rows), share, named, numbers[rows].tolist(), p_value))
    return sorted(groups, key=lambda group: -group.size)


def _adjusted(p_value: float, share_of_level: float) -> float:
    return float(np.clip(p_value / share_of_level, 1e-300, 1))
