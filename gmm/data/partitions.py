"""A table that comes in partitions, of which none has seen the others.

The columns get their roles from a sample. Each partition then lists its own labels, until all are
read and the levels are known.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmm.arrays import Floats, Integers
from gmm.data.cells import parse_number
from gmm.data.levels import MAX_ENTITIES, MAX_LEVELS, check_spellings, choose_levels
from gmm.data.roles import SURE_ROWS, counts_rows
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.table import Column, stack
from gmm.data.texts import Texts

SAMPLE_CELLS = 2**19  # that roles are inferred from
FEWEST_SAMPLE_ROWS = 1000
_COUNTED_ROWS = 1000  # a partition's first, which show a row counter


def sample_size(width: int) -> int:
    return max(SAMPLE_CELLS // max(width, 1), FEWEST_SAMPLE_ROWS)


class ColumnSample(NamedTuple):
    column: Column
    is_counter: bool | None  # which its sampled cells no longer show; None if too few rows tell

    @classmethod
    def of(cls, column: Column, rows: Integers) -> "ColumnSample":
        sample, head = column.take(rows), column.take(slice(_COUNTED_ROWS))
        cells = _resolved(sample) if isinstance(sample.cells, Texts) else sample.to_list()
        is_counter = (
            column.is_numeric and counts_rows(head.numbers) if len(head) >= SURE_ROWS else None
        )
        return cls(replace(sample, cells=cells, decimal="."), is_counter)


def _resolved(column: Column) -> list[Any]:
    """Text with its numbers read, since the next file may have another decimal mark."""
    numbers = column.cells.plain_numbers(column.decimal)
    cells: list[Any] = numbers.tolist()
    rows = np.flatnonzero(abs(numbers) >= 2**53)  # other text, and codes that a float would cut
    for row, cell in zip(rows.tolist(), column.take(rows).to_list(), strict=True):
        number = (
            parse_number(cell, ",")
            if column.decimal == "," and cell and not cell.isdigit()
            else None
        )
        cells[row] = cell if number is None else number
    return cells


def join_samples(samples: Sequence[ColumnSample]) -> Column:
    cells = [cell for sample in samples for cell in sample.column.cells]
    if {sample.is_counter for sample in samples} - {None} == {True}:
        first = np.fmin.reduce(Column("", cells, ".", faults={}).numbers, initial=np.nan)
        cells = (first + np.arange(len(cells))).tolist()
    return replace(samples[0].column, cells=cells)


def encode_partition(schema: Schema, columns: Sequence[Column]) -> tuple[Floats, Schema]:
    """The matrix of columns in the order of `schema`, and the schema of their own labels."""
    labels, encoded = {}, []
    for name, column in zip(schema.features, columns, strict=True):
        if name in schema.levels:
            own, places = replace(column, na_values=schema.na_values).labels
            labels[name] = tuple(map(sys.intern, own))  # partitions share most of them
            encoded.append(places.astype(np.float64))
        else:
            encoded.append(schema.encode_column(name, column))
    return stack(encoded), replace(schema, levels=labels)


def with_shared_levels(rows: Partitioned, unbounded: Sequence[str | None]) -> Partitioned:
    """Encoded partitions, with the levels and codes that one table would have.

    The `unbounded` columns may have as many levels as there may be entities.
    """
    if not rows.schema.levels:
        return rows
    limits = {
        name: MAX_ENTITIES if name in unbounded else MAX_LEVELS for name in rows.schema.levels
    }
    totals = {name: Counter[str]() for name in limits}
    for counts in rows.map(_count):
        for name, total in totals.items():
            total.update(counts[name])
            check_spellings(name, len(total), limits[name])
    levels = {name: choose_levels(name, total, limits[name]) for name, total in totals.items()}
    rows.schema = replace(rows.schema, levels=levels)
    return rows.derive(partial(_recode, rows.schema))


def _count(rows: Rows) -> dict[str, dict[str, int]]:
    counts = {}
    for name, labels in rows.schema.levels.items():
        places = rows.values[:, rows.schema.features.index(name)].astype(np.intp)
        found = np.bincount(places, minlength=len(labels))
        counts[name] = dict(zip(labels, found.tolist(), strict=True))
    return counts


def _recode(schema: Schema, rows: Rows) -> Rows:
    values = rows.values.copy()
    for name, labels in rows.schema.levels.items():
        cells = values[:, schema.features.index(name)]
        cells[:] = np.array([*map(schema.converters[name], labels)], float)[cells.astype(np.intp)]
    return replace(rows, values=values, schema=schema)
