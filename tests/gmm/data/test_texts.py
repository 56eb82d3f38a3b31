from decimal import Decimal

import numpy as np
from numpy.testing import assert_array_equal

from gmm.data.table import Column
from gmm.data.texts import Texts


def test_numbers_are_read_to_the_last_bit():
    rng = np.random.default_rng(0)
    floats = (
        rng.integers(0, 0x7FE << 52, 5000).view(float).tolist() + rng.normal(size=5000).tolist()
    )
    cells = [spelling % x for x in floats for spelling in ("%r", "%.18e", "%.6f", "%.25g")]
    cells += [str(2**53 + k) for k in range(9)] + [str(2**64 + 2048 + k) for k in (-1, 0, 1)]
    cells += ["0", "-0.0", "1E+2", "0.000000000000000000000000000001", "007", "+1", ".5", "5."]
    texts = Texts.of(cells)
    assert_array_equal(Column("x", texts).numbers, [float(cell) for cell in cells])
    assert np.isfinite(texts.plain_numbers(".")).mean() > 0.9


def test_numbers_near_the_middle_of_two_floats_round_correctly():
    floats = np.random.default_rng(0).normal(size=1500) * 10.0 ** (np.arange(1500) % 23 - 5)
    middles = [(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2 for x in floats]
    cells = [f"{x:.{15 + at % 12}e}" for at, x in enumerate(middles)]
    cells += [str(9 * 10**power + k) for power in (17, 18) for k in (-1, 0, 1)]
    assert_array_equal(Column("x", Texts.of(cells)).numbers, [float(cell) for cell in cells])


def test_other_text_is_no_plain_number():
    cells = ["-", "1e", "1e+", "1.2.3", "1 ", "12345678:", "1234567/9", "1e99999", "é", "1,5"]
    assert np.isinf(Texts.of(cells).plain_numbers(".")).all()


def test_factorizing_keeps_every_cell():
    cells = [
        "é" * (k % 13) + str(k) * (k % 3) for k in np.random.default_rng(0).integers(999, size=5000)
    ]
    distinct, places = Texts.of(cells).factorize()
    assert distinct.tolist() == list(dict.fromkeys(cells))
    assert distinct[places].tolist() == cells
