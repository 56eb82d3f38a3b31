"""The columns' roles, chosen as for an upload from rows that come from all over the source."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from app.sources.pieces import Batch, Piece
from app.sources.sites import Site
from app.tables.cells import parse_number
from app.tables.columns import Column, Indices
from app.tables.matching import locate
from app.tables.options import TableOptions
from app.tables.training import IgnoredColumn, Training, prepare
from gmm.errors import DataError

SURVEYED_CELLS = 2**25  # that are read; a smaller source is read in full
FEWEST_PIECES = 8
SAMPLE_CELLS = 2**19  # that are judged
FEWEST_ROWS = 1000


class _Sample(NamedTuple):
    """Of one batch."""

    piece: Piece
    rows: list[int]  # in the piece
    cells: dict[str, list[Any]]
    counters: set[str] | None  # None: too few rows to tell


@dataclass
class _SampleTable:
    names: Sequence[str] | None
    width: int
    samples: list[_Sample]
    bare: bool = False

    def columns(
        self, names: Sequence[str], wanted: Sequence[int], verbatim: Collection[int] = ()
    ) -> Iterator[Column]:
        counters = [sample.counters for sample in self.samples if sample.counters is not None]
        for name in (names[at] for at in wanted):
            cells = [x for s in self.samples for x in s.cells.get(name, [None] * len(s.rows))]
            if counters and all(name in found for found in counters):
                cells = list(range(len(cells)))  # sampling took the steps of one out of it
            yield Column(name, cells, ".")


def survey(pieces: Sequence[Piece], options: TableOptions, site: Site) -> Training:
    """The sample as training data. The first file names the columns."""
    names = pieces[0].names
    read = [names[at] for at in _needed(names, options)]
    chosen = _spread(pieces, SURVEYED_CELLS // len(read))
    rate = max(SAMPLE_CELLS // len(read), FEWEST_ROWS) / sum(piece.n_rows for piece in chosen)
    draw = partial(_draw, names=read, verbatim=_verbatim(names, options), rate=rate)
    samples = [sample for found in site.map(draw, [*enumerate(chosen)]) for sample in found]
    try:
        training = prepare(_SampleTable(names, len(names), samples), options, None)
    except DataError as error:
        if error.row is None:
            raise
        piece, row = [(sample.piece, row) for sample in samples for row in sample.rows][error.row]
        with piece.locating(lambda _: row):
            raise
    strangers = [IgnoredColumn(name=x, reason="not in the first file") for x in _strangers(pieces)]
    return replace(training, ignored_columns=training.ignored_columns + strangers)


def _verbatim(names: Sequence[str], options: TableOptions) -> list[str]:
    """The columns whose text must stay as it was written."""
    return [
        names[at] for x in (options.categorical, options.group_column) for at in locate(x, names)
    ]


def _needed(names: Sequence[str], options: TableOptions) -> list[int]:
    """Where features are listed, the other columns need not be read."""
    if not options.features:
        return list(range(len(names)))
    named = [options.features, options.numeric, options.categorical]
    given = [*named, options.weight_column, options.group_column]
    return sorted({at for wanted in given for at in locate(wanted, names)})


def _spread(pieces: Sequence[Piece], n_rows: int) -> list[Piece]:
    """Pieces with about that many rows, evenly spaced from the first to the last."""
    count = max(FEWEST_PIECES, len(pieces) * n_rows // sum(piece.n_rows for piece in pieces))
    places = np.linspace(0, len(pieces) - 1, min(count, len(pieces)))
    return [pieces[round(at)] for at in places]


def _draw(
    seeded: tuple[int, Piece], names: list[str], verbatim: list[str], rate: float
) -> list[_Sample]:
    rng, piece = np.random.default_rng(seeded[0]), seeded[1]
    present = [name for name in names if piece.own_name(name) is not None] or names

    def draw(batch: Batch, first_row: int) -> _Sample:
        n_rows = len(batch[present[0]])
        rows = np.flatnonzero(rng.random(n_rows) < rate)
        cells = {name: _cells(column, rows) for name, column in batch.items()}
        counters = {name for name, column in batch.items() if _counts_up(column)}
        return _Sample(piece, (first_row + rows).tolist(), cells, counters if n_rows >= 8 else None)

    return list(piece.map(draw, present, verbatim))


def _cells(column: Column, rows: Indices) -> list[Any]:
    """Decimal commas are resolved here, since the next file may have points."""
    if isinstance(column.cells, list):
        return [column.cells[row] for row in rows]
    cells = replace(column, cells=column.cells[rows]).to_list()
    if column.decimal != "," or column.is_numeric():
        return cells
    numbers = (parse_number(x, ",") if x and "," in x else None for x in cells)
    return [cell if x is None else x for cell, x in zip(cells, numbers, strict=True)]


def _counts_up(column: Column) -> bool:
    return column.is_numeric() and bool(
        (np.diff(np.asarray(column.cells[:1000], np.float64)) == 1).all()
    )


def _strangers(pieces: Sequence[Piece]) -> list[str]:
    """The columns that only later files have."""
    names = dict.fromkeys(
        name for names in dict.fromkeys(x.names for x in pieces) for name in names
    )
    return [name for name in names if pieces[0].own_name(name) is None]
