"""Dask arrays and DataFrames as training rows: each partition is computed once, and kept."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import get_client

from gmm.data.cluster import Distributed
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.spill import Spill, Spilled
from gmm.errors import DataError


def partitioned(X: Any, schema: Schema | None, weights: Any, groups: Any) -> Partitioned:
    """On the current client's workers, or without a client in a temporary file."""
    try:
        client = get_client()
    except ValueError:
        client = None
    if hasattr(X, "columns"):
        X = X.persist() if client else X  # its levels and lengths may need a look first
        schema = schema or _schema(X)
        blocks = X.to_delayed()
    else:
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        schema = schema or Schema.of(np.empty((0, *X.shape[1:])))
        blocks = X.to_delayed().ravel()

    lengths: tuple[int, ...] = ()
    if weights is not None or groups is not None:
        lengths = dask.compute(*map(dask.delayed(len), blocks))
    weights, groups = _cut(weights, "sample_weight", lengths), _cut(groups, "groups", lengths)
    shares = [
        dask.delayed(_share)(at, block, schema, weights and weights[at], groups and groups[at])
        for at, block in enumerate(blocks)
    ]
    if client:
        return Distributed.of(client, client.compute(shares), schema)
    keep = dask.delayed(Spill().keep, pure=False)
    parts = dask.compute(*(keep(share[0]) for share in shares), scheduler="threads")
    return Spilled(parts, schema)


def _schema(frame: Any) -> Schema:
    """With the levels of all partitions."""
    levels: dict[str, set[str]] = {}
    if others := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        found = dask.compute(*map(dask.delayed(Schema.of), frame[others].to_delayed()))
        for schema in found:
            for name, known in schema.levels.items():
                levels.setdefault(name, set()).update(known)
    features = tuple(map(str, frame.columns))
    return Schema(features, {name: tuple(sorted(known)) for name, known in levels.items()})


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


def _share(at: int, block: Any, schema: Schema, weights: Any, groups: Any) -> list[Rows]:
    try:
        return [Rows.of(block, schema, weights, groups)]
    except DataError as error:
        raise DataError(f"partition {at}: {error}", error.row, error.column) from None
