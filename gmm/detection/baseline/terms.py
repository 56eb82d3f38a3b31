"""The baseline as a value: transforms, then terms that look a level or a scale up by context."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gmm.arrays import Flags, Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema
from gmm.data.times import zone_named
from gmm.detection.baseline.transforms import Transforms
from gmm.detection.stored import StoredArray
from gmm.detection.summaries import LEAST_ROWS
from gmm.errors import OptionError
from gmm.kernels import baseline as kernels
from gmm.kernels.baseline import PERIODS, SLOT

Period = Literal["day", "workweek", "week"]
Number = Annotated[float, Field(gt=-1e140, lt=1e140)]
Variance = Annotated[float, Field(ge=0, lt=1e280)]

_NOTHING, _NO_INVERSE = np.empty(0), np.empty((0, 0, 0))
_YEARS = -6e10, 2.5e11  # seconds, within what `datetime` can hold


@dataclass(frozen=True, eq=False)
class Term:
    """One step for one column: subtract a level, or divide by a scale, found in a table."""

    column: int
    kind: Literal["level", "scale"]  # a scale is held as its logarithm
    key: int | None  # the column, an entity or a category, whose code picks the table's line
    keys: StoredArray  # the codes that have a line
    period: Period | None  # by which the time picks the place in the line
    table: StoredArray  # (keys or 1, slots or 1)
    default: Number = 0.0  # for a code without a line, or a missing time
    prior: tuple[Number, Variance] | None = None  # of the keys' values, which shrinks each one
    share: Annotated[float, Field(ge=0, le=1)] = 0.0  # of the column's variance that it explains

    def __post_init__(self) -> None:
        shape = 1 if self.key is None else self.keys.size, PERIODS.get(self.period or "", 1)
        largest = max(abs(self.table).max(initial=0), abs(self.default))
        if self.table.shape != shape or largest > (100 if self.kind == "scale" else 1e140):
            raise OptionError("a baseline's table does not fit its keys and period")


@dataclass(frozen=True, eq=False)
class Baseline:
    """From rows in `schema`, which has the features and then their context, to the mixture's.

    What is left of a cell stays in its column's units, as for a typical entity at a typical time.
    """

    schema: Schema
    transforms: Transforms
    terms: Sequence[Term] = ()
    centres: Floats = field(default_factory=lambda: np.empty(0))  # by feature; scales act about it
    entity_rows: Floats | None = None  # how many training rows each entity has
    span: tuple[float, float] | None = None  # the whole days that training covered, in seconds

    def __post_init__(self) -> None:
        width, n_levels = self.width, self.schema.n_levels
        for term in self.terms:
            n_keys = 1 if term.key is None else n_levels.get(term.key, -1)
            if (
                not (0 <= term.column < width == len(self.centres))
                or term.column in n_levels
                or (term.period and self.time is None)
                or not (n_keys > 0 and ((term.keys >= 0) & (term.keys < n_keys)).all())
            ):
                raise OptionError("a baseline's term does not fit the model's columns")

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return len(self.transforms.schema.features)

    @cached_property
    def time(self) -> int | None:
        """The time's column."""
        return self.width if self.schema.times else None

    @cached_property
    def entity(self) -> int | None:
        """The entity's column."""
        return None if self.entity_rows is None else len(self.schema.features) - 1

    def forward(self, given: Floats) -> tuple[Floats, Floats | None]:
        """What the mixture models, and the log-Jacobian unless that is the rows themselves."""
        if self._is_plain:
            return self.transforms.forward(given)
        return self._standardized(given, self.clock(given), _NO_INVERSE)

    def backward(self, values: Floats, given: Floats) -> Floats:
        """`values` (…, n, features) in the data's units, in the context of the `given` rows."""
        shifts, factors = self.inverse(given)
        return self.transforms.backward(shifts + factors * values, np.arange(self.width))

    def without_context(self, given: Floats, values: Floats) -> Floats:
        """The `values` that are left of the `given` rows, back in the data's units."""
        cells, columns = given[:, : self.width].copy(), sorted({x.column for x in self.terms})
        cells[:, columns] = self.transforms.backward(values[:, columns], np.array(columns, int))
        return cells

    def inverse(self, given: Floats, clock: Floats | None = None) -> Floats:
        """The shift and the factor, (2, n, features), that undo the terms for each cell."""
        inverse = np.zeros((2, len(given), self.width))
        inverse[1] = 1
        if self.terms:
            self._standardized(given, self.clock(given) if clock is None else clock, inverse)
        return inverse

    def pooled(self, given: Floats) -> tuple[Flags, int]:
        """The rows whose entity has no baseline of its own, and their number."""
        pooled = np.empty(len(given), np.bool_)
        counts = _NOTHING if self.entity_rows is None else self.entity_rows
        return pooled, kernels.find_pooled(given, counts, LEAST_ROWS, pooled)

    def clock(self, given: Floats) -> Floats:
        """Each row's local time, in seconds since 1970."""
        if self.time is None:
            return _NOTHING
        return local_times(given[:, self.time], self._zone)

    def _standardized(self, given: Floats, clock: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        values, log_jacobian = self.transforms.forward(given[:, : self.width])
        if log_jacobian is None:
            values, log_jacobian = values.copy(), np.zeros(len(values))
        kernels.standardize(given, clock, *self._packed, values, log_jacobian, inverse)
        return values, log_jacobian

    @cached_property
    def _is_plain(self) -> bool:
        return not self.terms and self.width == len(self.schema.features)

    @cached_property
    def _zone(self) -> tzinfo:
        return zone_named(*self.schema.times.values())

    @cached_property
    def _packed(self) -> tuple[Integers, Integers, Floats]:
        """The terms as `kernels.standardize` takes them. Equal sets of keys share their index."""
        table, lines, numbers = [], [np.empty(0, np.int64)], [np.empty(0)]
        starts: dict[tuple[int, bytes], int] = {}
        for term in self.terms:
            key, n_keys = (
                (-1, 0) if term.key is None else (term.key, self.schema.n_levels[term.key])
            )
            if (name := (key, term.keys.tobytes())) not in starts:
                starts[name] = sum(map(len, lines))
                lines.append(line_index(term.keys, n_keys))
            period, start = term.table.shape[1], sum(map(len, numbers))
            table.append(
                (term.column, key, n_keys, starts[name], period, term.kind == "scale", start)
            )
            numbers += [np.array([self.centres[term.column], term.default]), term.table.ravel()]
        return (
            np.array(table, np.int64).reshape(-1, 7),
            np.concatenate(lines),
            np.concatenate(numbers),
        )


def line_index(keys: Floats, n_keys: int) -> Integers:
    """For each code its line in a table of these `keys`, or -1."""
    lines = np.full(n_keys, -1)
    lines[keys.astype(int)] = np.arange(len(keys))
    return lines


def local_times(times: Floats, zone: tzinfo) -> Floats:
    """What a clock in `zone` shows at each of these seconds since 1970 UTC."""
    if zone is UTC:
        return times

    def offset(seconds: float) -> float:
        if not _YEARS[0] < seconds < _YEARS[1]:
            return 0.0
        return (datetime.fromtimestamp(seconds, zone).utcoffset() or timedelta()).total_seconds()

    if len(times) == 1:
        return times + offset(times.item())
    slots, index = np.unique(times // SLOT, return_inverse=True)
    offsets: Floats = np.array([offset(slot * SLOT) for slot in slots.tolist()])[index]
    return times + offsets
