import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gmm.sklearn import OutlierDetector
from tests.support.data import two_blobs


def test_passes_the_estimator_checks():
    results = check_estimator(OutlierDetector(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_flags_what_its_detector_flags():
    pipeline = make_pipeline(StandardScaler(), OutlierDetector(random_state=0)).fit(two_blobs())
    rows = 1.3 * two_blobs(seed=1)
    flags = pipeline[1].detector_.score(pipeline[0].transform(rows)).is_anomaly
    assert_array_equal(pipeline.predict(rows) == -1, flags)
    assert pipeline.predict([[0, 0], [0, 8], [np.nan, 30]]).tolist() == [1, -1, -1]


def test_a_contamination_flags_that_share_of_the_training_rows():
    rows = two_blobs()
    rows[::20] = np.random.default_rng(0).uniform(20, 60, (20, 2))
    flags = OutlierDetector(contamination=0.05, random_state=0).fit_predict(rows)
    assert np.flatnonzero(flags == -1).tolist() == list(range(0, 400, 20))
    with pytest.raises(ValueError, match="contamination"):
        OutlierDetector(contamination=0.7).fit(rows)
