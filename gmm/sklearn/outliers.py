"""`Detector` behind scikit-learn's interface for outliers, as `IsolationForest` has it."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from gmm.arrays import Floats, Integers
from gmm.detector import Detector
from gmm.errors import OptionError
from gmm.sklearn.base import drawn_seed, validated


class OutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Ranks rows by their p-value. `detector_` is the fitted `gmm.Detector`.

    Parameters
    ----------
    contamination : "auto", or a float above 0 and at most 0.5
        A number is the share of the training rows that are outliers: so many of them are flagged,
        and up to so many are kept from shaping the model. "auto" flags at `false_alarm_rate`.
    false_alarm_rate : float
        The share of new normal rows that gets flagged.
    random_state : int, RandomState or None
    n_components, covariance_type, flag_by, direction
        As in `Detector.fit`.
    """

    def __init__(
        self,
        *,
        contamination: float | str = "auto",
        false_alarm_rate: float = 0.01,
        n_components: Any = "auto",
        covariance_type: Any = "full",
        flag_by: str = "auto",
        direction: str = "both",
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.false_alarm_rate = false_alarm_rate
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.flag_by = flag_by
        self.direction = direction
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal in the rows X (n, d). y is ignored."""
        options, share = self.get_params(), self.contamination
        if share != "auto" and (isinstance(share, str) or not 0 < share <= 0.5):
            raise OptionError(f'contamination must be "auto" or in (0, 0.5], not {share!r}')
        options["seed"] = drawn_seed(options.pop("random_state"))
        options["contamination"] = share if isinstance(share, str) else min(share, 0.499)
        rows = validated(self, X, reset=True)
        self.detector_ = Detector.fit(rows, **options)
        if isinstance(share, str):  # a row at exactly that rate is flagged
            self.offset_ = float(np.nextafter(np.log(self.false_alarm_rate), 0))
        else:
            self.offset_ = float(np.quantile(self._log_p(rows), share))
        return self

    def score_samples(self, X: Any) -> Floats:
        """The logarithm of each row's p-value, (n,). Lower is more abnormal."""
        check_is_fitted(self)
        return self._log_p(validated(self, X, reset=False))

    def decision_function(self, X: Any) -> Floats:
        """`score_samples` less `offset_`, so that it is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Integers:
        """-1 for an outlier and 1 for any other row, (n,)."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _log_p(self, rows: Any) -> Floats:
        return np.log(self.detector_.score(rows).p_value)
