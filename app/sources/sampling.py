"""A source's schema, inferred as for an upload from rows that come from all over it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.sources.chunks import Chunk
from app.sources.executor import Executor
from app.tables.training import Plan
from gmm.data import partitions
from gmm.data.partitions import ColumnSample, join_samples
from gmm.data.schema import Schema
from gmm.data.table import Column
from gmm.errors import DataError

SAMPLED_CELLS = 2**25  # that are read to draw from; a smaller source is read in full
FEWEST_CHUNKS = 8


def infer_schema(chunks: Sequence[Chunk], plan: Plan, executor: Executor) -> Schema:
    """The first file names the columns."""
    chosen = _spread(chunks, SAMPLED_CELLS // max(len(plan.read), 1)) if plan.read else []
    rate = partitions.sample_size(len(plan.read)) / max(sum(x.n_rows for x in chosen), 1)
    drawn = executor.map(partial(_draw, plan=plan, rate=rate), [*enumerate(chosen)])
    by_column = zip(*(batch for batches in drawn for batch in batches), strict=True)
    try:
        schema = plan.schema(dict(zip(plan.read, map(join_samples, by_column), strict=True)))
    except DataError as error:
        if error.row is not None and error.column is not None:  # find it in its file
            executor.map(partial(_check_numbers, name=error.column, plan=plan), chosen)
        raise
    names = dict.fromkeys(x for names in dict.fromkeys(c.names for c in chunks) for x in names)
    strangers = {name: "not in the first file" for name in names if not chunks[0].has(name)}
    return replace(schema, ignored={**schema.ignored, **strangers})


def _spread(chunks: Sequence[Chunk], n_rows: int) -> list[Chunk]:
    """Chunks with about that many rows, evenly spaced from the first to the last."""
    count = max(FEWEST_CHUNKS, len(chunks) * n_rows // sum(chunk.n_rows for chunk in chunks))
    places = np.linspace(0, len(chunks) - 1, min(count, len(chunks)))
    return [chunks[round(at)] for at in places]


def _draw(seeded: tuple[int, Chunk], plan: Plan, rate: float) -> list[list[ColumnSample]]:
    rng, chunk = np.random.default_rng(seeded[0]), seeded[1]
    present = list(filter(chunk.has, plan.read)) or plan.read

    def draw(batch: dict[str, Column]) -> list[ColumnSample]:
        rows = np.flatnonzero(rng.random(len(batch[present[0]])) < rate)
        absent = partial(Column, cells=[None] * len(rows))
        return [
            ColumnSample.of(batch[x], rows) if x in batch else ColumnSample(absent(x), None)
            for x in plan.read
        ]

    return list(chunk.map(draw, present, plan.exact))


def _check_numbers(chunk: Chunk, name: str, plan: Plan) -> None:
    def check(batch: dict[str, Column]) -> int:
        return len(replace(batch[name], na_values=tuple(plan.table.na_values)).numbers)

    if chunk.has(name):
        sum(chunk.map(check, [name], ()))
