"""Sparse rows give the dense answer, and are never made dense."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import fit_mean, robust_mean


def spammed(n, d, per_row=8):
    """Word counts in which the first tenth of the rows are one long row."""
    rng = np.random.default_rng(0)
    X = np.where(rng.random((n, d)) < per_row / d, rng.integers(1, 4, (n, d)), 0).astype(float)
    X[: n // 10] = 0
    X[: n // 10, : 2 * per_row] = 9 + np.arange(2 * per_row)
    return X


@pytest.mark.parametrize("shape", [(600, 40), (700, 600), (40, 3000)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("told", [{}, {"eps": 0.1, "method": "filter"}], ids=["auto", "filter"])
def test_the_fit_is_the_dense_one(shape, dtype, told):
    X = spammed(*shape).astype(dtype)
    found, expected = fit_mean(sp.csr_array(X), **told), fit_mean(X, **told)
    assert found.outliers[: len(X) // 10].all()
    assert_allclose(found.mean, expected.mean, atol=1e-3, strict=True)
    assert_allclose(found.weights, expected.weights, atol=0.02)
    assert found.top_eigenvalue == pytest.approx(expected.top_eigenvalue, rel=0.01)
    assert found.scores[: len(X) // 10].min() > np.median(found.scores)


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array])
def test_any_format_axis_weights_and_reference(form):
    X, weights = spammed(300, 30), np.arange(300) % 4
    expected = robust_mean(X, sample_weight=weights, reference=X[-20:])
    found = robust_mean(form(X.T), axis=1, sample_weight=weights, reference=form(X[-20:].T))
    assert_allclose(found, expected, atol=1e-9, strict=True)


def test_unsorted_and_repeated_indices_are_summed_and_left_as_they_are():
    columns, values = np.array([2, 0, 2, 1, 1, 0]), np.array([1.0, 2, 3, 4, 5, 6])
    X = sp.csr_array((values.copy(), columns.copy(), [0, 3, 3, 6]), shape=(3, 4))
    assert_allclose(robust_mean(X, eps=0), [8 / 3, 3, 4 / 3, 0])
    assert_array_equal(X.indices, columns)
    assert_array_equal(X.data, values)


def test_a_full_column_far_from_zero_hides_nothing():
    X = spammed(600, 40)
    X[:, 30] += 1.7e12
    fit = fit_mean(sp.csr_array(X))
    assert fit.outliers[:60].all()
    assert_allclose(fit.mean, np.average(X, axis=0, weights=fit.weights), rtol=1e-12, atol=1e-12)


def test_empty_rows_and_rows_with_nan():
    assert_array_equal(robust_mean(sp.csr_array((5, 3))), np.zeros(3))
    X = spammed(100, 20)
    X[50, 7] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 100 rows"):
        assert fit_mean(sp.csr_array(X)).weights[50] == 0
    with pytest.raises(ValueError, match=r"first in row 50.*: 7 \(1\)$"):
        robust_mean(sp.csr_array(X), nan_policy="raise")


def test_bad_sparse_input():
    X = sp.csr_array(np.eye(3))
    for bad, error, cause in (X * 1j, TypeError, "complex"), (X[:0], ValueError, "empty"):
        with pytest.raises(error, match=cause):
            robust_mean(bad)
    with pytest.raises(ValueError, match=r"sparse X.*axis=None"):
        robust_mean(X, axis=None)
    X.indices[1] = 7
    with pytest.raises(ValueError, match="damaged"):
        robust_mean(X)


LARGE = """
import resource
import numpy as np, scipy.sparse as sp, robustcore

n, d, k = 40_000, 50_000, 10
columns = np.random.default_rng(0).integers(0, d, (n, k))
columns[:2000] = columns[0]
X = sp.csr_array((np.ones(n * k), columns.ravel(), np.arange(n + 1) * k), shape=(n, d))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
mean = robustcore.robust_mean(X)
print(mean[columns[0]].max(), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_a_table_of_16_dense_gigabytes_needs_little_memory():
    spam, megabytes = map(float, subprocess.check_output([sys.executable, "-c", LARGE]).split())
    assert spam < 0.005 and megabytes < 400
