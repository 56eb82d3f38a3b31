"""From a source to training data."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from app.settings import Settings
from app.sources import executor, files
from app.sources.chunks import Chunk, naming, split
from app.sources.sampling import infer_schema
from app.tables import TableOptions, Training
from app.tables.table import MOST_SKIPPED
from app.tables.training import Plan
from gmm.data.names import locate
from gmm.data.options import ColumnOptions
from gmm.data.partitions import encode_partition, with_shared_levels
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.data.table import Column
from gmm.errors import DataError

MOST_ROWS = 2**19  # in a partition: narrow rows weigh less than the work on them


@contextmanager
def read(
    sources: Sequence[str],
    table: TableOptions,
    settings: Settings,
    options: ColumnOptions,
) -> Iterator[Training]:
    """The rows of all files in their order, as partitions that live until the block ends."""
    found = files.find(sources, settings.data_roots)
    limits = replace(settings.limits, max_bytes=sys.maxsize, max_rows=sys.maxsize)
    with _executor(settings.dask_scheduler) as workers:
        by_file = workers.map(partial(split, options=table, limits=limits), found)
        chunks = [chunk for own, _ in by_file for chunk in own]
        if not any(chunk.n_rows for chunk in chunks):
            raise DataError("there are no rows")
        plan = Plan(chunks[0].names, False, table, options)
        schema = infer_schema(chunks, plan, workers)
        for chunk in {chunk.names: chunk for chunk in reversed(chunks)}.values():
            with naming(chunk.file):  # an absent column is told before the long read
                locate(_needed(chunk, schema, plan), chunk.names)
        rows = workers.keep(partial(_encode, schema=schema, plan=plan), chunks, schema)
        rows = with_shared_levels(rows, [options.entity_column])
        skipped = [line for _, own in by_file for line in own][:MOST_SKIPPED]
        yield Training(rows, rows.schema, options, skipped, grouped=bool(plan.group_column))


def _executor(scheduler: str | None) -> AbstractContextManager[executor.Executor]:
    if not scheduler:
        return executor.local()
    from app.sources import cluster

    return cluster.connect(scheduler)


def _needed(chunk: Chunk, schema: Schema, plan: Plan) -> list[str]:
    """By the first file's names. A file may lack the columns that nobody asked for."""
    own = [plan.read[at] for at in schema.locate(plan.read)]
    names = [name for name in own if name not in schema.ignored or chunk.has(name)]
    return list(dict.fromkeys([*names, *plan.weight_column, *plan.group_column]))


def _encode(chunk: Chunk, schema: Schema, plan: Plan) -> Iterator[Rows]:
    names = [plan.read[at] for at in schema.locate(plan.read)]

    def encode(batch: dict[str, Column]) -> Rows:
        n_rows = len(batch[names[0]])
        columns = [batch.get(name) or Column(name, [None] * n_rows) for name in names]
        return Rows(*encode_partition(schema, columns), *plan.weights_and_groups(batch, n_rows))

    for rows in chunk.map(encode, _needed(chunk, schema, plan), plan.exact):
        yield from (rows[at : at + MOST_ROWS] for at in range(0, len(rows), MOST_ROWS))
