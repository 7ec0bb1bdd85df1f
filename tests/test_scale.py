"""Every estimator commutes with scaling, from the subnormal numbers to the largest."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustcore
from robustcore.depth import tukey_median
from robustcore.sklearn import RobustMean
from robustcore.sos import sos_mean

ESTIMATORS = {
    "auto": robustcore.robust_mean,
    "filter": partial(robustcore.robust_mean, method="filter", eps=0.1),
    "que": partial(robustcore.robust_mean, method="que", eps=0.1),
    "coordinate_median": robustcore.coordinate_median,
    "trimmed_mean": robustcore.trimmed_mean,
    "geometric_median": robustcore.geometric_median,
    "tukey_median, plane": lambda X: tukey_median(X[:, :2]),
    "tukey_median": tukey_median,
    "sos, degree 2": partial(sos_mean, eps=0.1),
    "sos, degree 4": partial(sos_mean, eps=0.1, degree=4),
    "sos, hybrid": partial(sos_mean, eps=0.1, n_directions=2),
    "aggregate": lambda X: robustcore.aggregate(list(X)),
    "RobustMean": lambda X: RobustMean().fit(X).location_,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimates_commute_with_scaling(name):
    # Cells of few bits, which even the smallest scale leaves exact. At the largest, the two sides
    # are farther apart than any float.
    X = np.round(np.random.default_rng(0).normal(-10, 1, size=(80, 3)) * 2**20) / 2**20
    X[:6] += 22
    expected = ESTIMATORS[name](X)
    assert np.abs(expected + 10).max() < 0.5
    for exponent in -1045, -1023, -600, 600, 997, 1020:
        found = np.ldexp(ESTIMATORS[name](np.ldexp(X, exponent)), -exponent)
        # The mean's own standard error is 0.1.
        assert_allclose(found, expected, atol=0.02 if "tukey" in name else 1e-4, err_msg=exponent)
