from itertools import pairwise

import numpy as np
import psutil
import pytest

import gmm
from gmm.data.rows import Rows
from gmm.data.spill import Spilled
from tests.support.agreement import TEXTBOOK, assert_agree, sorted_rows

ROWS = Rows.of(sorted_rows(), None)


def spilled():
    cuts = [0, 1, 1, 30_000, len(ROWS)]
    return Spilled.of((ROWS[start:stop] for start, stop in pairwise(cuts)), ROWS.schema)


def test_streamed_rows_fit_as_in_memory():
    found, expected = gmm.fit(spilled(), **TEXTBOOK), gmm.fit(ROWS, **TEXTBOOK)
    assert_agree(found.mixture.to_dict(), expected.mixture.to_dict())
    assert list(spilled().map(lambda rows: rows.first_row)) == [0, 1, 30_000]


def test_a_change_is_computed_once():
    changed = []
    doubled = spilled().derive(lambda rows: changed.append(1) or rows.holding(2 * rows.values))
    for _ in range(2):
        values = np.concatenate(list(doubled.map(lambda rows: rows.values)))
        np.testing.assert_array_equal(values, 2 * ROWS.values)
    assert len(changed) == 3


def test_a_file_goes_with_its_last_user():
    count = psutil.Process().num_fds
    rows = spilled().derive(lambda rows: rows.holding(rows.values))
    held = count()
    del rows
    assert count() == held - 1


def test_weights_belong_in_the_partitions():
    with pytest.raises(gmm.DataError, match="their own weights"):
        gmm.fit(spilled(), np.ones(len(ROWS)))
