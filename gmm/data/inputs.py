"""Whatever callers train on, as partitioned rows."""

from typing import Any

from gmm.data.options import ColumnOptions
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.errors import DataError


def as_partitioned(
    X: Any,
    schema: Schema | None,
    weights: Any,
    groups: Any = None,
    options: ColumnOptions | None = None,
) -> Partitioned:
    """Without a `schema`, columns get their roles as `Schema.of(X, options)` gives them."""
    if isinstance(X, Partitioned):
        if weights is not None or groups is not None:
            raise DataError("partitioned rows carry their own weights and groups")
        return X
    if hasattr(X, "to_delayed"):
        from gmm.data.dask import partitioned

        return partitioned(X, schema, weights, groups, options)
    return Rows.of(X, schema or Schema.of(X, options), weights, groups)
