"""From an upload or a source to a candidate version. This runs in a trainer process."""

from collections.abc import Callable
from typing import Any

import gmm
from app import tables
from app.settings import Settings
from app.store.documents import Origin
from app.store.names import LIVE, Ref
from app.store.store import Store
from app.usecases.job_requests import (
    JobRequest,
    TrainOptions,
    UpdateOptions,
    check_detector,
    check_work,
)
from app.usecases.promotion_checks import SAMPLE_ROWS
from app.usecases.rollout import Candidate, LiveVersion
from gmm.data.inputs import as_partitioned
from gmm.detection.diagnostics import unused_context
from gmm.detection.roles import Roles
from gmm.options import Start

OnProgress = Callable[[str, int, float | None], None]  # stage, iteration, log-likelihood


def train(
    store: Store, settings: Settings, request: JobRequest, body: bytes, progress: OnProgress
) -> Candidate | tables.Preview:
    """Fit the rows of `body` or of the request's source. A dry run gives a preview instead."""
    upload = request.read(body, settings.limits)
    options = TrainOptions.parse(upload.options)
    table_options = upload.table.model_dump(mode="json", exclude_defaults=True)
    if not options.sources:
        table = upload.training(options)
        del upload, body  # the raw bytes may be larger than the table
        return _train(store, settings, request, options, table_options, table, progress)
    if upload.has_rows or upload.sample_weight is not None:
        raise gmm.OptionError("source: send neither rows nor sample_weight with it")
    from app.sources import reading  # loads PyArrow

    with reading.read(options.sources, upload.table, settings, options) as source:
        return _train(store, settings, request, options, table_options, source, progress)


def _train(
    store: Store,
    settings: Settings,
    request: JobRequest,
    options: TrainOptions,
    table_options: dict[str, Any],
    table: tables.Training,
    progress: OnProgress,
) -> Candidate | tables.Preview:
    check_work(options, settings, len(table.schema.features))
    data = as_partitioned(table.points, table.schema, table.sample_weight, table.groups)
    if options.dry_run:
        preview = table.preview()
        warnings = [*preview.warnings, *unused_context(data, options)]
        return preview.model_copy(update={"warnings": warnings})
    detector = gmm.Detector.fit(
        data,
        progress=progress,
        **options.model_dump(include=set(gmm.DetectorOptions.model_fields), exclude_unset=True),
    )
    check_detector(detector, settings)

    live = LiveVersion.of(store, store.catalogue.model(request.name))
    # A start that the caller gave fixes the order of the components.
    if live.detector and not isinstance(options.init, Start):
        detector = detector.aligned_to(live.detector)
    ignored = {column.name: column.reason for column in table.ignored_columns}
    origin = Origin(
        ignored_columns=ignored,
        warnings=table.warnings,
        skipped=list(table.skipped),
        tags=options.tags,
        table_options=table_options,
    )
    candidate = Candidate(detector, origin, options.promote)
    roles, sample = Roles.of(table.schema, options), data.draw(SAMPLE_ROWS, seed=0)
    sample = roles.select(sample[~roles.labelled(sample.values)])
    candidate.review(live, sample.values, sample.weights)
    return candidate


def update(
    store: Store, settings: Settings, request: JobRequest, body: bytes, progress: OnProgress
) -> Candidate:
    """Add rows to a version. The ref is resolved only now, so queued updates accumulate."""
    upload = request.read(body, settings.limits)
    options = UpdateOptions.parse(upload.options)
    model = store.catalogue.model(request.name)
    version = model.resolve(Ref.parse(request.ref).target)
    base, base_origin = store.model_files.load(model, version)
    schema = upload.widened(base.schema, base.features)  # with the batch's new levels
    rows = _without_known_anomalies(upload, schema, base.options.label_column)
    detector = base.update(
        rows.points,
        rows.sample_weight,
        options.forgetting,
        progress,
        schema=schema,
        groups=rows.groups,
    )

    origin = Origin(
        updated_from=version,
        skipped=list(rows.skipped),
        ignored_columns=base_origin.ignored_columns,
        tags=options.tags,
        table_options=base_origin.table_options,
    )
    candidate = Candidate(detector, origin, options.promote)
    candidate.review(LiveVersion.of(store, model), rows.points, rows.sample_weight)
    if (live := model.aliases.get(LIVE, version)) != version:
        candidate.held_back = f"it builds on version {version}, but version {live} is live"
    return candidate


def _without_known_anomalies(
    upload: tables.Upload, schema: gmm.Schema, label_column: str | None
) -> tables.Batch:
    """The batch's rows, of which labelled ones weigh nothing. A batch need not have the labels."""
    try:
        rows = upload.rows(schema, label_column=label_column)
    except gmm.DataError as error:
        if label_column is None or error.column != label_column or error.row is not None:
            raise
        return upload.rows(schema)
    if rows.labels is None:
        return rows
    weights = 1.0 if rows.sample_weight is None else rows.sample_weight
    return rows._replace(sample_weight=weights * (1.0 - rows.labels))
