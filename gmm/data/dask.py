"""Dask arrays and DataFrames as training rows: each partition is computed once, and kept."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import get_client

from gmm.data import frames
from gmm.data.cluster import Distributed
from gmm.data.options import ColumnOptions
from gmm.data.partitions import (
    ColumnSample,
    encode_partition,
    join_samples,
    sample_size,
    with_shared_levels,
)
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.spill import Spill, Spilled
from gmm.errors import DataError


def partitioned(
    X: Any, schema: Schema | None, weights: Any, groups: Any, options: ColumnOptions | None
) -> Partitioned:
    """On the current client's workers, or without a client in a temporary file."""
    try:
        client = get_client()
    except ValueError:
        client = None
    inferred = schema is None and hasattr(X, "columns")
    if hasattr(X, "columns"):
        X = X.persist() if client else X  # its columns and lengths may need a look first
        blocks = X.to_delayed()
        schema = schema or _schema(blocks, len(X.columns), options)
    else:
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        schema = schema or Schema.of(np.empty((0, *X.shape[1:])), options)
        blocks = X.to_delayed().ravel()

    lengths: tuple[int, ...] = ()
    if weights is not None or groups is not None:
        lengths = dask.compute(*map(dask.delayed(len), blocks))
    weights, groups = _cut(weights, "sample_weight", lengths), _cut(groups, "groups", lengths)
    shard = dask.delayed(partial(_shard, schema=schema, own_labels=inferred), pure=False)
    shards = [
        shard(at, block, weights and weights[at], groups and groups[at])
        for at, block in enumerate(blocks)
    ]
    rows: Partitioned
    if client:
        rows = Distributed.of(client, client.compute(shards), schema)
    else:
        keep = dask.delayed(Spill().keep, pure=False)
        rows = Spilled(dask.compute(*(keep(x[0]) for x in shards), scheduler="threads"), schema)
    return with_shared_levels(rows, list(schema.levels)) if inferred else rows


def _schema(blocks: list[Any], width: int, options: ColumnOptions | None) -> Schema:
    """From rows of every partition."""
    n_rows = sample_size(width) // len(blocks) + 1
    samples = dask.compute(*(dask.delayed(_sample)(block, n_rows) for block in blocks))
    return Schema.of_columns(list(map(join_samples, zip(*samples, strict=True))), options)


def _sample(frame: Any, n_rows: int) -> list[ColumnSample]:
    rows = np.sort(np.random.default_rng(0).permutation(len(frame))[:n_rows])
    series = frames.by_name(frame) or {}
    return [ColumnSample.of(frames.to_column(*item), rows) for item in series.items()]


def _cut(column: Any, name: str, lengths: tuple[int, ...]) -> list[Any] | None:
    """One value a row, from Dask or from memory, divided as the rows are."""
    if column is None:
        return None
    array = column.map_partitions(np.asarray) if hasattr(column, "map_partitions") else column
    array = array if dask.is_dask_collection(array) else da.from_array(np.asarray(array), -1)
    if np.isnan(array.size):
        array = array.compute_chunk_sizes()
    if array.shape != (sum(lengths),):
        raise DataError(f"{name} must hold one value for each of the {sum(lengths)} rows")
    return list(array.rechunk((lengths,)).to_delayed())


def _shard(
    at: int, block: Any, weights: Any, groups: Any, schema: Schema, own_labels: bool
) -> list[Rows]:
    try:
        if own_labels:
            block, schema = encode_partition(schema, schema.columns(block) or [])
        return [Rows.of(block, schema, weights, groups)]
    except DataError as error:
        raise DataError(f"partition {at}: {error}", error.row, error.column) from None
