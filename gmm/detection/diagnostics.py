"""What training has to tell its caller."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gmm.arrays import Flags
from gmm.data import serial
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.detection.baseline import estimation, transforms
from gmm.detection.calibration import Calibration
from gmm.detection.options import DetectorOptions
from gmm.detection.report import Report
from gmm.detection.roles import Roles, column
from gmm.detection.sample import SAMPLE_ROWS, Sample
from gmm.detection.summaries import LEAST_ROWS, Summary, robust_scale

_MUCH = 0.2  # of a feature's variance, for unused context to be worth a warning
_HINT_CELLS = 2**20  # on which unused context is tried
_NAMED = 6  # features in one warning


def of_model(
    schema: Schema,
    summaries: Sequence[Summary],
    report: Report,
    calibration: Calibration,
    options: DetectorOptions,
) -> list[str]:
    warnings = constants(schema, summaries)
    if (n_rejected := report.set_aside.n_rejected) and not options.contamination:
        warnings.append(
            f"{n_rejected} training row(s) with wild values were set aside; see set_aside"
        )
    if (calibration.n_units + 1) * options.false_alarm_rate < 1:
        warnings.append(
            f"{calibration.n_units:.0f} independent row(s) cannot confirm a false-alarm rate of "
            f"{options.false_alarm_rate:g}; the threshold is extrapolated"
        )
    if not report.converged and options.tol != 0:
        warnings.append(f"EM had not converged after {report.n_iter} iterations; raise max_iter")
    return warnings


def constants(schema: Schema, summaries: Sequence[Summary]) -> list[str]:
    return [
        f"column {name!r} is constant at {summary.values[0]:.15g}; any other value will be flagged"
        for name, summary in zip(schema.features, summaries, strict=True)
        if summary.constant and name not in schema.levels
    ]


def suspects(sample: Sample, suspect: Flags) -> Iterator[str]:
    """Of rows that `contamination` would set aside."""
    if (count := suspect.sum()) < LEAST_ROWS:
        return
    schema, centres = sample.rows.schema, []
    for j, name in enumerate(schema.features):
        cells = np.sort(sample.given[suspect, j].clip(-1e140, 1e140))
        if name not in schema.levels and len(cells := cells[~np.isnan(cells)]) >= LEAST_ROWS:
            cut = min(len(cells) // 4, (len(cells) - LEAST_ROWS) // 2)
            centre, (usual, spread) = (
                cells[cut : len(cells) - cut].mean(),
                robust_scale(sample.given[:, j]),
            )
            centres.append((abs(centre - usual) / (spread or 1), j, f"{name} = {centre:.4g}"))
    named = [text for *_, text in sorted(sorted(centres)[-_NAMED:], key=lambda x: x[1])]
    share = np.average(suspect, weights=sample.rows.frequencies)
    size = (
        f"{share:.1%} of the training rows"
        if len(sample) >= SAMPLE_ROWS * 0.9
        else f"{count} training rows ({share:.1%})"
    )
    yield (
        f"{size} lie apart from the rest{', centred at ' * bool(named)}{', '.join(named)}. They "
        'use up false alarms; if they are anomalies, set contamination to "auto"'
    )


def trends(sample: Sample) -> Iterator[str]:
    schema, times = sample.rows.schema, sample.units.times
    values = (
        sample.rows.values
        if times is None
        else sample.rows.values[np.argsort(times, kind="stable")]
    )
    names = [
        repr(name)
        for name, cells in zip(schema.features, values.T, strict=True)
        if name not in schema.levels and serial.creeps(cells)
    ]
    if names:
        yield (
            f"{', '.join(names[:_NAMED])}: the values move one way from the first training row to "
            "the last. Unless the rows are merely sorted, new ones will be flagged as that goes "
            "on: send the change from row to row instead, or update the model often"
        )


def unused_context(data: Partitioned, options: DetectorOptions) -> Iterator[str]:
    """How much a timestamp or an identifier would explain, and the option that would use it."""
    table = data.schema
    names = () if options.entity_column else table.identifiers
    time = None if options.time_column else next(iter(table.times), None)
    if not names and not time:
        return
    rows, best = data.draw(_HINT_CELLS // len(table.features), options.seed), _MUCH
    context = rows, options  # with the best identifier, since its levels may hide a cycle
    for name in names:
        trial = _with_levels(rows, name), options.model_copy(update={"entity_column": name})
        share, feature = _explained(*trial, by_time=False)
        if share >= _MUCH:
            yield _offer(
                f"a level for each value of {name!r}", share, feature, "entity_column", name
            )
        if share >= best:
            best, context = share, trial
    if time:
        share, feature = _explained(
            context[0], context[1].model_copy(update={"time_column": time}), by_time=True
        )
        if share >= _MUCH:
            yield _offer(
                f"the time of day and week in {time!r}", share, feature, "time_column", time
            )


def _offer(what: str, share: float, feature: str, option: str, name: str) -> str:
    return (
        f"{what} would explain {share:.0%} of the variance left in {feature!r}. To judge each row "
        f"against that, set {option} to {name!r}"
    )


def _with_levels(rows: Rows, identifier: str) -> Rows:
    schema, values = rows.schema, rows.values.copy()
    j = schema.features.index(identifier)
    labels, values[:, j] = np.unique(values[:, j], return_inverse=True)
    levels = {**schema.levels, identifier: tuple(map(str, range(len(labels))))}
    others = tuple(name for name in schema.identifiers if name != identifier)
    return replace(rows, values=values, schema=replace(schema, levels=levels, identifiers=others))


def _explained(table: Rows, options: DetectorOptions, by_time: bool) -> tuple[float, str]:
    """The largest share of a feature that the time or the entity explains, and its name."""
    roles, rng = Roles.of(table.schema, options), np.random.default_rng(options.seed)
    rows, names = roles.select(table), roles.features.features
    at = rng.permutation(len(rows))[:4096]
    stretch = transforms.choose(Rows(rows.values[at, : len(names)], roles.features), options)
    order = column(table.values, roles.stamp)
    order = rng.random(len(rows)) if order is None else order
    baseline, _ = estimation.estimate(rows, stretch, roles.entity is not None, order, at)
    shares, left = np.zeros(len(names)), np.ones(len(names))
    for term in baseline.terms:
        if bool(term.period) if by_time else term.key == baseline.entity:
            shares[term.column] += term.share
        elif not shares[term.column]:
            left[term.column] -= term.share
    shares /= left.clip(1e-9)
    return min(shares.max(), 1), names[shares.argmax()]
