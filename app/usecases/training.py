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
    check_size,
    check_work,
)
from app.usecases.rollout import SAMPLE_ROWS, Candidate, Incumbent
from gmm.data.inputs import as_partitioned
from gmm.detection.diagnostics import unused_context
from gmm.detection.roles import Roles
from gmm.options import Start

Report = Callable[[str, int, float | None], None]


def train(
    store: Store, settings: Settings, order: JobRequest, body: bytes, progress: Report
) -> Candidate | tables.Preview:
    upload = order.read(body, settings.limits)
    options = TrainOptions.parse(upload.options)
    how = upload.table.model_dump(mode="json", exclude_defaults=True)
    if not options.sources:
        table = upload.training(options)
        del upload, body  # the raw bytes may be larger than the table
        return _train(store, settings, order, options, how, table, progress)
    if upload.has_rows or upload.sample_weight is not None:
        raise gmm.OptionError("source: send neither rows nor sample_weight with it")
    from app.sources import reading

    with reading.read(options.sources, upload.table, settings, options) as source:
        return _train(store, settings, order, options, how, source, progress)


def _train(
    store: Store,
    settings: Settings,
    order: JobRequest,
    options: TrainOptions,
    table_options: dict[str, Any],
    table: tables.Training,
    progress: Report,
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
    mixture = detector.mixture
    check_size(mixture.n_components, len(detector.features), mixture.covariance_type, settings)

    incumbent = Incumbent.of(store, store.catalogue.model(order.name))
    # A start that the caller gave fixes the order of the components.
    if incumbent.detector and not isinstance(options.init, Start):
        detector = detector.aligned_to(incumbent.detector)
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
    candidate.review(incumbent, sample.values, sample.weights)
    return candidate


def update(
    store: Store, settings: Settings, order: JobRequest, body: bytes, progress: Report
) -> Candidate:
    """The ref is resolved only now, so that updates that queued together build on each other."""
    upload = order.read(body, settings.limits)
    options = UpdateOptions.parse(upload.options)
    model = store.catalogue.model(order.name)
    version = model.resolve(Ref.parse(order.ref).target)
    base, base_origin = store.read(model, version)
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
    candidate.review(Incumbent.of(store, model), rows.points, rows.sample_weight)
    if (live := model.aliases.get(LIVE, version)) != version:
        candidate.objection = f"it builds on version {version}, but version {live} is live"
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
