import numpy as np

from app.store.row_cost import RowCost
from gmm import Detector


def test_cells_that_a_direction_hides_are_priced_as_missing_ones():
    rows = np.random.default_rng(0).normal(size=(500, 40))
    plain, directed = (RowCost(Detector.fit(rows, direction=x)) for x in ("both", "up"))
    hidden = np.where(rows < 0, np.nan, rows)
    assert directed.of_scoring(rows)[1] >= plain.of_scoring(hidden)[1]
    assert plain.of_scoring(hidden)[1] > 2 * plain.of_scoring(rows)[1]
