import gc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gmm
from tests.support.agreement import TEXTBOOK, assert_agree, sorted_rows
from tests.support.cluster import Cluster
from tests.support.server import wait_for

ROWS = sorted_rows()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(params=["without a client", "on a cluster"])
def _anywhere(request):
    if request.param == "without a client":
        yield
    else:
        with request.getfixturevalue("cluster").client.as_current():
            yield


anywhere = pytest.mark.usefixtures("_anywhere")


def outcome(fit):
    return fit.mixture.to_dict() | {"trace": fit.trace}


@anywhere
def test_an_array_fits_as_in_memory():
    weights = np.random.default_rng(0).integers(0, 4, len(ROWS))
    found = gmm.fit(da.from_array(ROWS, (9000, 2)), da.from_array(weights, 7000), **TEXTBOOK)
    assert_agree(outcome(found), outcome(gmm.fit(ROWS, weights, **TEXTBOOK)))


@anywhere
def test_a_detector_sets_the_same_rows_aside():
    rows = ROWS.copy()
    rows[[5, 70_000], 0] = 1e9
    found = gmm.Detector.fit(da.from_array(rows, (9000, 3)), **TEXTBOOK).describe()
    assert_agree(dict(found), dict(gmm.Detector.fit(rows, **TEXTBOOK).describe()))
    assert found.set_aside.rows == [5, 70_000]


@anywhere
def test_a_frame_has_the_levels_of_all_partitions():
    frame = pd.DataFrame(ROWS[::40], columns=["a", "b", "c"])
    frame["site"] = [None] * 500 + ["north"] * 500 + ["south"] * 500 + ["east"] * 500
    frame["weight"], frame["customer"] = 2, [f"c{n // 2}" for n in range(2000)]
    lazy = dd.from_pandas(frame, npartitions=8).query("a > 0")  # of unknown lengths
    columns = ["a", "b", "c", "site"]
    detector = gmm.Detector.fit(lazy[columns], lazy.weight, groups=lazy.customer, n_components=2)
    assert detector.schema == gmm.Schema(columns, {"site": ("east", "north", "south")})
    assert detector.describe().n_rows == 2 * (frame.a > 0).sum()


@anywhere
def test_sorted_rows_are_searched_on_a_fair_sample():
    mixture = gmm.fit(da.from_array(ROWS, (5000, 3)), n_components=3).mixture
    np.testing.assert_allclose(mixture.weights, [0.5, 0.25, 0.25], atol=0.01)


@anywhere
def test_unknown_and_empty_chunks():
    column = da.from_array(np.arange(100.0), 10)
    assert gmm.fit(column[column >= 50], n_components=1).mixture.means[0, 0] == pytest.approx(74.5)


@anywhere
def test_faults_are_named():
    rows = ROWS[:100].copy()
    rows[57, 2] = np.inf
    with pytest.raises(gmm.DataError, match="row 57, column 'x2': infinity"):
        gmm.fit(da.from_array(rows, 10))
    with pytest.raises(gmm.DataError, match="one value for each of the 100 rows"):
        gmm.fit(da.from_array(rows, 10), np.ones(99))
    with pytest.raises(gmm.DataError, match="partition 5: row 7: sample_weight"):
        gmm.fit(da.from_array(ROWS[:100], 10), rows[:, 2] ** 2)


@anywhere
def test_each_partition_is_computed_once(tmp_path):
    def logged(block):
        with (tmp_path / "computed").open("a") as log:
            log.write("x")
        return block

    rows = da.from_array(ROWS[::20], (1000, 3)).map_blocks(logged, meta=np.empty((0, 0)))
    gmm.Detector.fit(rows, **TEXTBOOK)
    assert (tmp_path / "computed").read_text() == "xxxx"


def test_a_killed_worker_changes_no_bit(cluster):
    def kill(stage, iteration, log_likelihood):
        if iteration == 5:
            cluster.kill_worker()

    gc.collect()  # the tracebacks of earlier tests hold their rows
    rows = da.from_array(ROWS, (9000, 3))
    with cluster.client.as_current():
        undisturbed, found = gmm.fit(rows, **TEXTBOOK), gmm.fit(rows, progress=kill, **TEXTBOOK)
    assert len(cluster.workers) == 1
    assert outcome(found) == outcome(undisturbed)
    assert_agree(outcome(found), outcome(gmm.fit(ROWS, **TEXTBOOK)))
    wait_for(lambda: not cluster.n_tasks())
