"""The shared centre and unit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import median_abs_deviation

from robustcore._common.scale import MAD_TO_SD, robust_scale

ROWS = np.random.default_rng(0).normal([0, 50, -3], [1, 10, 0.1], (2000, 3))


@pytest.mark.parametrize("size", [1e-300, 1, 1e306])
@pytest.mark.filterwarnings("error")
def test_it_is_the_median_and_its_deviation_at_any_size(size):
    scale = robust_scale(ROWS * size)
    assert_allclose(scale.centre / size, np.median(ROWS, axis=0))
    assert_allclose(scale.unit / size, median_abs_deviation(ROWS), rtol=5e-3)
    assert_allclose(scale.standardised(ROWS * size).std(axis=0), MAD_TO_SD, rtol=0.1)


def test_ties_do_not_count_and_a_constant_column_borrows_its_unit():
    rows = np.c_[[0, 0, 0, 0, 6], [7] * 5]
    assert_array_equal(robust_scale(rows).unit, [6, 6])
    assert_array_equal(robust_scale(rows).standardised(rows, 0.5)[-1], [0.5, 0])
    assert_array_equal(robust_scale(np.ones((3, 2))).unit, [1, 1])


def test_one_unit_for_all_columns_is_that_of_each_rows_farthest_cell():
    farthest = np.abs(ROWS - np.median(ROWS, axis=0)).max(axis=1)
    assert_allclose(robust_scale(ROWS, by_column=False).unit, np.median(farthest), rtol=5e-3)
