import numba
import numpy as np
from numpy.testing import assert_allclose
from scipy.special import erfcx

from gmm.kernels import simd


@numba.njit
def exp_and_log(exponents, numbers):
    for t in range(0, len(numbers), simd.NARROW):
        simd.store(exponents, (t,), simd.exp(simd.load(exponents, (t,))))
        simd.store(numbers, (t,), simd.log(simd.load(numbers, (t,))))


@numba.njit
def mills_ratios(z):
    for t in range(0, len(z), simd.NARROW):
        simd.store(z, (t,), simd.mills_ratio(simd.load(z, (t,))))


def test_exp_and_log_are_right_to_the_last_digits():
    exponents = -np.geomspace(1e-12, 699, 4096)
    numbers = np.append(np.geomspace(1e-300, 1e300, 2048), np.linspace(0.5, 2, 2048))
    expected = np.exp(exponents), np.log(numbers)
    exp_and_log(exponents, numbers)
    assert_allclose([exponents, numbers], expected, rtol=1e-15)


def test_exp_is_zero_far_out():
    exponents = -np.geomspace(701, 1e300, 64)
    exp_and_log(exponents, np.ones(64))
    assert not exponents.any()


def test_the_mills_ratio_holds_from_zero_to_the_far_tail():
    z = np.append(np.linspace(-9, 9, 2048), np.geomspace(9, 1e150, 2048))
    expected = erfcx(abs(z) / 2**0.5) * (np.pi / 2) ** 0.5
    mills_ratios(z)
    assert_allclose(z, expected, rtol=1e-12)
