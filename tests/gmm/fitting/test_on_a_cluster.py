import dask.array as da
import pytest
from numpy.testing import assert_allclose

import gmm
from tests.support.cluster import Cluster
from tests.support.mixtures import random_mixture


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as running, running.client.as_current():
        yield


@pytest.mark.parametrize(
    "options", [{"covariance_type": "VVE"}, {"covariance_type": "EII"}, {"method": "variational"}]
)
def test_workers_fit_as_memory_does(options):
    rows = random_mixture(0, 3, 3).sample(3000, 0)[0]
    options |= {"n_components": 3, "max_iter": 5, "tol": 0}
    found = gmm.fit(da.from_array(rows, (700, 3)), **options)
    assert_allclose(found.trace, gmm.fit(rows, **options).trace, rtol=1e-9)


def test_an_outlier_is_named_by_its_row_among_all_partitions():
    rows = random_mixture(0, 2, 2).sample(3000, 0)[0]
    rows[2345] = 5000
    with pytest.warns(UserWarning, match="row 2345 "):
        gmm.fit(da.from_array(rows, (700, 2)), n_components=2)
