"""The `prior` option's normal-inverse-Wishart part, checked and completed from the columns."""

import numpy as np

from gmm.arrays import Floats
from gmm.data.columns import Columns
from gmm.errors import OptionError
from gmm.model import covariance
from gmm.options import Prior


def completed(
    prior: Prior, columns: Columns, k: int, diagonal: bool
) -> tuple[Floats, Floats, float]:
    """The mean, the scale as a block, and the degrees of freedom.

    Defaults are Fraley and Raftery's (2007).
    """
    d = len(columns.means)
    mean = columns.means if prior.mean is None else np.array(prior.mean)
    if mean.shape != (d,):
        raise OptionError(f"prior.mean must hold {d} numbers, one a numeric column")
    given = columns.variances / k ** (2 / max(d, 1)) if prior.scale is None else prior.scale
    scale = np.array(given, object)
    if scale.shape not in ((d,), (d, d)) or any(isinstance(x, list) for x in scale.flat):
        raise OptionError(f"prior.scale must be a {d} × {d} matrix, or its diagonal")
    scale = scale.astype(float) if scale.ndim == 2 else np.diag(scale.astype(float))
    if not np.allclose(scale, scale.T) or not np.isfinite(covariance.whiten(scale[None])[1]):
        raise OptionError("prior.scale must be symmetric and positive definite")
    freedom = d + 2 if prior.degrees_of_freedom is None else prior.degrees_of_freedom
    return mean, scale.diagonal() if diagonal else scale, freedom
