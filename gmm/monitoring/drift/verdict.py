"""Run every test on a batch, and share the level out between them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Rows
from gmm.detection.scorer import Scorer
from gmm.errors import DataError, OptionError
from gmm.monitoring.drift import shifts
from gmm.monitoring.drift.findings import CorrelationShift, Drift, FeatureShift, Group, ShareShift
from gmm.monitoring.drift.groups import dense_groups
from gmm.monitoring.drift.shifts import Samples

# Rows unlike any in training get half of the level, since with few training rows a small new
# group can only just be told from a rare old one.
_UNHEARD_OF, _TAIL, _BULK, _FEATURES, _SHARES, _CORRELATIONS = 0.5, 0.1, 0.1, 0.2, 0.05, 0.05
_BASELINE_SLACK = 0.1  # standard deviations by which an estimated baseline may be off
_MOSTLY = 0.9  # of a feature's cells
_GROUP_LEVEL = 0.05  # the p-value up to which a group is listed
_LISTED_PAIRS = 20
_UNITS_A_COMPONENT = 10  # with fewer, components differ from fold to fold, and p-values say little
_MANY_VALUES = 16  # of a column, for its correlations to be tested


def drift(detector: Scorer, X: Any, level: float) -> Drift:
    if not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, not {level}")
    given, baseline, report = detector.matrix(X), detector.baseline, detector.report
    scores = detector.score(given)
    empty = np.asarray(np.isnan(given[:, : baseline.width]).all(axis=1))
    if empty.all():
        raise DataError("there are no rows with a value to test for drift")
    numbers = np.flatnonzero(_comparable(detector, given, ~empty))
    given, p_values = given[numbers], scores.p_value[numbers]
    values = baseline.forward(given)[0]
    batch = baseline.without_context(given, values)

    calibration, n_rejected = detector.calibration, report.set_aside.n_rejected
    n_rows = calibration.n_units * calibration.rows_per_unit

    def samples(rows_per_unit: float) -> Samples:
        left_out = n_rejected / (max(report.n_rows, n_rows) + n_rejected)
        return Samples(max(n_rows / rows_per_unit, 1), max(len(batch) / rows_per_unit, 1), left_out)

    k, ranked = detector.mixture.n_components, samples(calibration.rows_per_unit)
    if ranked.training < _UNITS_A_COMPONENT * k:
        ranked = replace(ranked, training=ranked.training / k)
    ranks = shifts.ranks(p_values, not _varied(detector).any(), ranked)
    beyond, tail = shifts.in_tail(ranks, len(batch), ranked)
    bulk = _adjusted(shifts.in_bulk(p_values), _BULK)
    features = _features(detector, given, values, samples, bulk)
    shares, correlations = [], []
    # Otherwise the mixture is not the image of the rows that are compared.
    if report.converged and not detector.options.prior and not len(detector.bursts):
        slowest = samples(max(summary.rows_per_unit for summary in detector.residuals))
        shares = _shares(detector, scores.responsibilities[numbers], slowest)
        correlations = _correlations(detector, batch, slowest)
    p_value = min(
        _adjusted(beyond, _UNHEARD_OF),
        _adjusted(tail, _TAIL),
        bulk,
        *(shift.p_value for found in (features, shares, correlations) for shift in found[:1]),
    )
    return Drift(
        drifted=p_value <= level,
        p_value=p_value,
        level=level,
        n_rows=len(empty),
        n_empty_rows=int(empty.sum()),
        flagged_share=float(scores.is_anomaly[~empty].mean()),
        features=[shift for shift in features if shift.p_value <= level],
        components=[shift for shift in shares if shift.p_value <= level],
        correlations=[shift for shift in correlations if shift.p_value <= level],
        groups=_groups(detector, given, values, numbers, ranks, ranked),
    )


def _comparable(detector: Scorer, given: Floats, observed: Flags) -> Flags:
    """The rows like those that the summaries are of: no burst's, and no entity's in the pool."""
    usual, cells = observed.copy(), given[:, : detector.baseline.width]
    for burst in detector.bursts:
        usual &= ~((cells == burst) | np.isnan(cells) & np.isnan(burst)).all(axis=1)
    if detector.pool_calibration:
        usual &= ~detector.baseline.pooled(given)[0]
    return usual if usual.any() else observed


def _features(
    detector: Scorer,
    given: Floats,
    values: Floats,
    samples: Callable[[float], Samples],
    bulk: float,
) -> list[FeatureShift]:
    """A feature whose cells have mostly moved shares the p-value of the batch's `bulk`."""
    found, n_levels, mixture = [], detector.schema.n_levels, detector.mixture
    slack = np.zeros(mixture.n_columns)
    slack[mixture.numeric] = _BASELINE_SLACK * np.sqrt(mixture.weights @ mixture.variances)
    ends = np.array([detector.baseline.without_context(given, values + x) for x in (-slack, slack)])
    for j, (name, summary) in enumerate(zip(detector.features, detector.residuals, strict=True)):
        cells = ends[:, :, j]
        p, distance = shifts.in_feature(
            summary, cells, n_levels.get(j), samples(summary.rows_per_unit)
        )
        p = min(_adjusted(p, _FEATURES / len(slack)), bulk if distance > _MOSTLY else 1)
        found.append(
            FeatureShift(name, p, distance, float(np.isnan(cells).mean()), summary.missing)
        )
    return sorted(found, key=lambda shift: (shift.p_value, -shift.distance))


def _shares(detector: Scorer, responsibilities: Floats, samples: Samples) -> list[ShareShift]:
    weights, shares = detector.mixture.weights.tolist(), responsibilities.mean(axis=0).tolist()
    p_values = shifts.in_shares(detector.mixture, responsibilities, samples)
    return [
        ShareShift(k, _adjusted(p_values[k], _SHARES / len(weights)), shares[k], weights[k])
        for k in np.argsort(p_values, kind="stable").tolist()
    ]


def _correlations(detector: Scorer, batch: Floats, samples: Samples) -> list[CorrelationShift]:
    """Between columns with many values, where the mixture keeps correlations at all."""
    mixture, summaries = detector.mixture, detector.residuals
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


def _varied(detector: Scorer) -> Flags:
    """The numeric columns that take many values."""
    summaries = [detector.residuals[j] for j in detector.mixture.numeric]
    return np.array([len(summary.values) > _MANY_VALUES for summary in summaries], bool)


def _ridge(detector: Scorer) -> Floats:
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
    detector: Scorer,
    given: Floats,
    values: Floats,
    numbers: Integers,
    ranks: Floats,
    samples: Samples,
) -> list[Group]:
    """Dense groups that alone put more rows in the tail than the whole batch should."""

    def chance(rows: Integers | slice) -> float:
        return max(min(*shifts.in_tail(ranks[rows], len(given), samples), 1), 1e-300)

    if chance(slice(None)) > _GROUP_LEVEL:
        return []
    groups, levels = [], detector.schema.levels
    for rows, centre in dense_groups(detector.mixture, values, ranks):
        if (p_value := chance(rows)) <= _GROUP_LEVEL:
            cells = detector.baseline.backward(centre, given[rows])
            named = {
                name: (*levels[name], None)[int(cell)] if name in levels else cell
                for name, cell in zip(
                    detector.features, np.median(cells, axis=0).tolist(), strict=True
                )
            }
            groups.append(
                Group(len(rows), len(rows) / len(given), named, numbers[rows].tolist(), p_value)
            )
    return sorted(groups, key=lambda group: -group.size)


def _adjusted(p_value: float, share_of_level: float) -> float:
    return float(np.clip(p_value / share_of_level, 1e-300, 1))
