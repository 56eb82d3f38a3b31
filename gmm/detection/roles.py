"""Which columns of a training table are features, and which say when, whose or how bad a row is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gmm.arrays import Array, Flags, Floats
from gmm.data.options import ColumnOptions
from gmm.data.rows import Rows
from gmm.data.schema import Schema
from gmm.errors import DataError, OptionError


@dataclass(frozen=True)
class Roles:
    """Positions are those in the training table."""

    schema: Schema  # what scoring needs: the features, then any time, then any entity
    features: Schema  # the mixture's
    used: list[int]  # the columns of `schema`
    stamp: int | None  # the time, or a timestamp that only orders the rows
    entity: int | None
    label: int | None

    @classmethod
    def of(cls, table: Schema, options: ColumnOptions) -> Self:
        named = (options.time_column, options.entity_column, options.label_column)
        time, entity, label = (
            x and table.features[Schema((x,)).locate(table.features)[0]] for x in named
        )
        if len(chosen := [x for x in (time, entity, label) if x]) > len(set(chosen)):
            raise OptionError(
                "time_column, entity_column and label_column must be different columns"
            )
        if entity and entity not in table.levels:
            raise DataError(
                f"entity_column: the schema has no levels for {entity!r}", column=entity
            )
        others = {*chosen, *table.times, *table.identifiers, *table.flags}
        if not (features := tuple(name for name in table.features if name not in others)):
            raise DataError("no column is a feature")
        schema = table.select([*features, *filter(None, [time, entity])])
        if time and (time not in table.times or "timezone" in options.model_fields_set):
            schema = replace(schema, times={time: options.timezone})
        places = [
            table.features.index(x) if x else None
            for x in (time or next(iter(table.times), None), entity, label)
        ]
        return cls(
            schema,
            plain(schema, len(features)),
            [*map(table.features.index, schema.features)],
            *places,
        )

    def select(self, rows: Rows) -> Rows:
        """The columns of `schema`."""
        values = (
            rows.values
            if self.used == [*range(rows.values.shape[1])]
            else rows.values[:, self.used]
        )
        return replace(rows, values=values.astype(np.float64, copy=False), schema=self.schema)

    def labelled(self, values: Array) -> Flags:
        """The known anomalies."""
        return np.zeros(len(values), bool) if self.label is None else values[:, self.label] > 0

    def usable(self, values: Array) -> Flags:
        """The rows that have a feature observed, and are no known anomalies."""
        empty = np.isnan(values)[:, self.used[: len(self.features.features)]].all(axis=1)
        return np.asarray(~(empty | self.labelled(values)))


def plain(schema: Schema, width: int) -> Schema:
    """The first columns, with nothing about how their cells were read."""
    names = schema.features[:width]
    return Schema(names, {name: schema.levels[name] for name in names if name in schema.levels})


def column(values: Floats, position: int | None) -> Floats | None:
    return None if position is None else values[:, position]
