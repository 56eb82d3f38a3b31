"""From a source to training data."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.settings import Settings
from app.sources import delimited, files, parquet, sites
from app.sources.partitions import Encoder, with_shared_levels
from app.sources.pieces import Piece, naming
from app.sources.survey import survey
from app.tables import IgnoredColumn, Limits, Preview, TableOptions
from app.tables.matching import locate
from app.tables.training import preview
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.errors import DataError


@dataclass(frozen=True)
class Source:
    """As `tables.Training`, but the points are partitions, which carry the weights and groups."""

    points: Partitioned
    schema: Schema
    ignored_columns: list[IgnoredColumn]
    warnings: list[str]
    sample_weight: None = None
    groups: None = None

    def preview(self) -> Preview:
        missing = np.sum(list(self.points.map(_count_gaps)), axis=0)
        return preview(
            self.schema, self.points.size[0], missing, self.ignored_columns, self.warnings
        )


@contextmanager
def read(sources: Sequence[str], options: TableOptions, settings: Settings) -> Iterator[Source]:
    found = files.find(sources, settings.data_roots)
    limits = replace(settings.limits, max_bytes=sys.maxsize, max_rows=sys.maxsize)
    with _site(settings.dask_scheduler) as site:
        by_file = site.map(partial(_split, options=options, limits=limits), found)
        if not (pieces := [piece for own in by_file for piece in own if piece.n_rows]):
            raise DataError("there are no rows")
        sample, names = survey(pieces, options, site), pieces[0].names
        weight, group = (
            [names[at] for at in locate(name, names)]
            for name in (options.weight_column, options.group_column)
        )
        encoder = Encoder(sample.schema, weight, group)
        for piece in {piece.names: piece for piece in reversed(pieces)}.values():
            with naming(piece.file):  # an absent column is told before the long read
                locate(encoder.names, piece.names)
        rows = with_shared_levels(site.keep(encoder, pieces, sample.schema))
        yield Source(rows, rows.schema, sample.ignored_columns, sample.warnings)


def _site(scheduler: str | None) -> AbstractContextManager[sites.Site]:
    if not scheduler:
        return sites.local()
    from app.sources import cluster

    return cluster.connect(scheduler)


def _split(file: files.Entry, options: TableOptions, limits: Limits) -> list[Piece]:
    with naming(file):
        with file.open() as stream:
            reader = parquet if stream.read(len(parquet.MAGIC)) == parquet.MAGIC else delimited
        pieces: list[Piece] = reader.split(file, options, limits)
        return pieces


def _count_gaps(rows: Rows) -> list[int]:
    return list(np.count_nonzero(np.isnan(rows.values), axis=0))
