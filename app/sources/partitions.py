"""Pieces as the partitions that EM passes over."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from app.sources.pieces import Batch, Piece
from app.tables.cells import gaps_among
from app.tables.columns import Column, Floats, stack
from app.tables.matching import read_weights, to_codes
from app.tables.training import check_count, choose_levels, count_labels
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema

MOST_ROWS = 2**19  # in a partition: narrow rows weigh less than the work on them


@dataclass(frozen=True)
class Encoder:
    """Until all files are read no one knows the levels, so each partition lists its own labels."""

    schema: Schema
    weight_column: list[str]  # one name or none
    group_column: list[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.features, *self.weight_column, *self.group_column]))

    def __call__(self, piece: Piece) -> Iterator[Rows]:
        for rows in piece.map(self._encode, self.names, [*self.schema.levels, *self.group_column]):
            yield from (rows[at : at + MOST_ROWS] for at in range(0, len(rows), MOST_ROWS))

    def _encode(self, batch: Batch, first_row: int) -> Rows:
        features = self.schema.features
        labels = {name: tuple(count_labels(batch[name])) for name in self.schema.levels}
        values = stack([_places(batch[x]) if x in labels else batch[x].numbers for x in features])
        weights = read_weights([batch[name] for name in self.weight_column], None, len(values))
        groups = _groups(batch[self.group_column[0]]) if self.group_column else None
        return Rows(values, Schema(features, labels), weights, groups)


def with_shared_levels(rows: Partitioned) -> Partitioned:
    """The partitions of an `Encoder`, with the levels and codes that one table would have."""
    if not rows.schema.levels:
        return rows
    totals = {name: Counter[str]() for name in rows.schema.levels}
    for counts in rows.map(_count):
        for name, total in totals.items():
            total.update(counts[name])
            check_count(name, len(total))
    levels = {name: choose_levels(name, total) for name, total in totals.items()}
    rows.schema = Schema(rows.schema.features, levels)
    return rows.derive(partial(_recode, rows.schema))


def _places(column: Column) -> Floats:
    return column.labels[1].astype(np.float64)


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
        cells[:] = to_codes(Column(name, list(labels)), schema.levels[name])[cells.astype(np.intp)]
    return replace(rows, values=values, schema=schema)


def _groups(column: Column) -> Floats:
    """A number that is the same for a label in every file. NaN is a group of its own."""
    labels, positions = column.labels
    numbers: Floats = (pl.Series(labels).hash().to_numpy() >> 11).astype(np.float64)
    numbers[np.isin(labels, list(gaps_among(labels)))] = np.nan
    return numbers[positions]
