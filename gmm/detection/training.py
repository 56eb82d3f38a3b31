"""From rows to a detector, stage by stage: baseline, mixture, views, calibration."""

from dataclasses import replace

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data import serial, units
from gmm.data.columns import Columns
from gmm.data.rows import Partitioned, Rows
from gmm.data.units import Units
from gmm.detection import crossfitting, diagnostics, screening
from gmm.detection.baseline import estimation, transforms
from gmm.detection.baseline.terms import Baseline
from gmm.detection.held_out import HeldOut
from gmm.detection.options import DetectorOptions
from gmm.detection.preparation import Preparation
from gmm.detection.roles import Roles, column
from gmm.detection.sample import SAMPLE_ROWS, Sample, affordable
from gmm.detection.scorer import Scorer
from gmm.detection.summaries import LEAST_ROWS, robust_scale
from gmm.detection.views import find_sides
from gmm.errors import DataError
from gmm.fitting.em import Progress
from gmm.fitting.fitter import Fitter, Policy, sample_size
from gmm.fitting.result import Fit
from gmm.fitting.search.moves import SMALL_TABLE_ROWS
from gmm.model.mixture import Mixture
from gmm.options import Start

_BASELINE_CELLS = 2**25  # a quarter of a gigabyte: with more, entities are learned from a sample
_TOLERANCE = 2e-3  # nats a row that EM may leave unclimbed: no flag depends on less
_FEWEST_OWN_ROWS = 100  # of entities with a baseline, to calibrate on those alone
# A detector predicts new rows. So it takes nearly all the regularisation that helps them, and, as
# real data is no mixture, AIC's finer detail where that is more than chance.
POLICY = Policy(most_components=32, search_penalty=4.5, tolerance=0.001, least_share=1e-6)


def train(data: Partitioned, options: DetectorOptions, progress: Progress) -> Scorer:
    progress("prepare", 0, None)
    roles, rng = Roles.of(data.schema, options), np.random.default_rng(options.seed)
    sides = find_sides(roles.features, options.direction)
    baseline, sample = _baseline(data, roles, options, rng)
    remoteness, screen = screening.of_training(sample.rows, options.contamination, rng)
    kept = screen.passes(sample.rows.values)
    suspects = kept & ~remoteness.screen(screening.SUSPECT_SHARE).passes(sample.rows.values)
    warnings = [
        *data.schema.warnings,
        *diagnostics.suspects(sample, suspects & (options.contamination == 0)),
        *diagnostics.trends(sample[kept]),
        *diagnostics.unused_context(data, options),
    ]

    rng = np.random.default_rng(options.seed)  # so that rows set aside change nothing
    columns = _columns(sample[kept], baseline)
    sample, origins = sample[kept].in_units(columns, rng)
    runs = [at for at in units.point_masses(sample.rows) if _is_one_run(at)]
    once = sample.weighted(units.counted_once(sample.rows, runs)) if runs else sample

    fitter = _fitter(
        sample, once, remoteness.distances[kept][origins], columns, data, options, progress
    )
    preparation = Preparation(roles, baseline, screen)
    fit = fitter.fit(data.derive(preparation.apply))
    mixture = _without_strays(fit, sample, options)

    progress("calibrate", 0, None)
    fitter.stage = "calibrate"
    by_fold = crossfitting.by_fold(fitter, mixture, sample, sides, options, rng)
    pooled = baseline.pooled(once.given)[0] & (baseline.entity is not None)
    held_out = HeldOut(by_fold, once[~pooled] if (~pooled).sum() >= _FEWEST_OWN_ROWS else once)
    views = replace(by_fold[-1], curves=held_out.view_curves())
    thinning = max(data.size[0] / len(kept), 1) if sample.units.times is not None else 1
    calibration = held_out.calibration(views, rng)
    calibration = replace(calibration, rows_per_unit=1 + (calibration.rows_per_unit - 1) * thinning)
    pool = None
    if baseline.entity is not None:
        pool = HeldOut(by_fold, _as_new_entities(once, baseline)).calibration(views, rng)

    summaries = sample.summaries(sample.given, thinning)
    residuals = summaries
    if baseline.terms or runs:
        residuals = once.summaries(baseline.without_context(once.given, once.rows.values), thinning)
    report = preparation.report(data, fit, columns.floor, options.criterion)
    warnings = (
        diagnostics.of_model(roles.features, summaries, report, calibration, options) + warnings
    )
    return Scorer(
        baseline,
        views,
        calibration,
        pool,
        summaries,
        residuals,
        sample.given[[at[0] for at in runs], : baseline.width],
        report.model_copy(update={"warnings": warnings}),
        options,
    )


def _baseline(
    data: Partitioned, roles: Roles, options: DetectorOptions, rng: np.random.Generator
) -> tuple[Baseline, Sample]:
    """Stage 1, and the sample on which the later stages work."""
    size = max(SAMPLE_ROWS, sample_size(options))
    many = _BASELINE_CELLS // len(roles.used) if options.entity_column else 0
    table = data.draw(max(size, many), options.seed)
    if not (usable := roles.usable(table.values)).any():
        raise DataError("every row is empty, or labelled as an anomaly")
    table = table if usable.all() else table[usable]
    rows = roles.select(table)
    features = replace(
        rows, values=rows.values[:, : len(roles.features.features)], schema=roles.features
    )
    stamps, entities = column(table.values, roles.stamp), column(table.values, roles.entity)
    times = units.timeline(features, stamps, entities, rng)
    at = np.sort(rng.permutation(len(rows))[: size if many else None])
    order = rng.random(len(rows)) if times is None else times
    stretch = transforms.choose(features[at], options)
    baseline, values = estimation.estimate(rows, stretch, roles.entity is not None, order, at)
    loose = Units(
        np.arange(len(at)), None if times is None else times[at], units.stretches(order[at])
    )
    return baseline, Sample(rows.values[at], features[at].holding(values), loose)


def _is_one_run(places: Integers) -> bool:
    """Whether most of these rows stand side by side, as from one weight or one stuck logger."""
    half = len(places) // 2
    return bool((places[half:] - places[: len(places) - half] == half).any())


def _columns(sample: Sample, baseline: Baseline) -> Columns:
    """Where context explains all of a column, what is left is as coarse as float32 would be."""
    columns = Columns.of(sample.rows, softness=1.5)
    steps, numeric = columns.steps.copy(), columns.numeric.tolist()
    for j in {term.column for term in baseline.terms}:
        cells = baseline.transforms.forward_column(sample.given[:, j], j)
        steps[numeric.index(j)] = max(steps[numeric.index(j)], 1e-5 * robust_scale(cells)[1])
    return replace(columns, steps=steps, variances=np.maximum(columns.variances, steps**2 / 12))


def _fitter(
    sample: Sample,
    once: Sample,
    distances: Floats,
    columns: Columns,
    data: Partitioned,
    options: DetectorOptions,
    progress: Progress,
) -> Fitter:
    """Stage 2. The views see to fine detail, so with them the search for K can be a quick one."""
    if options.tol == "auto" and data.size[0] > SMALL_TABLE_ROWS:
        options = options.model_copy(update={"tol": _TOLERANCE})
    at = np.arange(len(sample))
    if options.flag_by == "auto" and options.n_components == "auto":
        at = np.sort(np.random.default_rng(options.seed).permutation(at)[: affordable(len(at))])
    rows, weights = sample.rows[at], once.rows[at].frequencies
    n_units = sample.units[at].effective_size(weights, distances[at], serial.autoregressive_effect)
    if (times := sample.units[at].times) is not None:  # for a criterion that holds rows out
        rows = replace(rows, groups=np.argsort(np.argsort(times)) * n_units // len(at))
    policy = replace(POLICY, rough=options.flag_by == "auto")
    return Fitter(rows, options, progress, policy, columns, weights.sum() / n_units)


def _without_strays(fit: Fit, sample: Sample, options: DetectorOptions) -> Mixture:
    """An unasked component on a few rows would make them normal, and give them away."""
    mixture = fit.mixture
    kept = np.arange(mixture.n_components)
    if options.n_components == "auto" and not isinstance(options.init, Start):
        counts = mixture.weights * max(fit.n_rows, sample.rows.size[1])
        kept = kept[counts >= min(LEAST_ROWS - 0.5, counts.max())]
    return mixture.reordered(kept, sample.rows.schema)


def _as_new_entities(sample: Sample, baseline: Baseline) -> Sample:
    """Each entity's rows as if training had not seen it. Each is one unit, and weighs the same."""
    given = sample.given.copy()
    _, labels, sizes = np.unique(given[:, -1], False, True, True, equal_nan=False)
    given[:, -1] = np.nan
    rows = Rows(baseline.forward(given)[0], sample.rows.schema, 1 / sizes[labels])
    return Sample(given, rows, Units(labels, None, sample.units.folds))
