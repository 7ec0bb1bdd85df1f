import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import coordinate_median, geometric_median, trimmed_mean

BASELINES = [coordinate_median, geometric_median, trimmed_mean]


def pull(X, point):
    """The gradient of the mean distance to the rows."""
    gaps = X - point
    return np.linalg.norm(np.mean(gaps / np.linalg.norm(gaps, axis=1, keepdims=True), axis=0))


@pytest.mark.parametrize("n", [1, 2, 3, 10, 57])
def test_median_and_trimmed_mean_agree_with_numpy_and_scipy(n):
    X = np.random.default_rng(n).standard_cauchy((n, 7))
    assert_array_equal(coordinate_median(X), np.median(X, axis=0))
    for eps in 0, 0.1, 0.25, 0.49:
        assert_allclose(trimmed_mean(X, eps=eps), scipy.stats.trim_mean(X, eps))


@pytest.mark.parametrize("scales", [[1, 1], [1, 30, 1000], [1] * 200])
@pytest.mark.parametrize("seed", range(3))
def test_geometric_median_is_a_stationary_point(scales, seed):
    X = np.random.default_rng(seed).exponential(size=(100, len(scales))) * scales
    assert pull(X, geometric_median(X)) < 1e-7


def test_geometric_median_of_a_triangle_is_its_fermat_point():
    assert_allclose(geometric_median([[-1, 0], [1, 0], [0, 5]]), [0, 3**-0.5], atol=1e-8)
    # An angle of more than 120 degrees is itself the answer.
    assert_array_equal(geometric_median([[-1, 0], [1, 0], [0.1, 0.5]]), [0.1, 0.5])


@pytest.mark.parametrize("copies", [20, 45, 100])
def test_geometric_median_lands_exactly_on_a_repeated_row(copies):
    X = np.random.default_rng(0).normal(size=(100, 20))
    X[:copies] = 0.01 * X[0]
    assert_array_equal(geometric_median(X), X[0])


def test_geometric_median_warns_when_out_of_steps():
    with pytest.warns(RuntimeWarning, match="max_iter=1"):
        geometric_median([[-1, 0], [1, 0], [0, 5]], max_iter=1)


def test_a_loose_tolerance_stops_early():
    X = np.array([[-1, 0], [1, 0], [0, 5]])
    assert pull(X, geometric_median(X, tolerance=0.1)) > 1e-3 > pull(X, geometric_median(X))


@pytest.mark.parametrize(("body", "far"), [(1, 1e307), (1e-300, 1e290)])
def test_a_far_row_pulls_the_geometric_median_by_its_direction_alone(body, far):
    X = np.random.default_rng(0).normal(size=(9, 2))
    expected = geometric_median([*X, [1e12, 9e12]])
    assert_allclose(geometric_median([*X * body, [far, 9 * far]]) / body, expected, atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimate", BASELINES)
def test_extreme_values(estimate):
    X = np.random.default_rng(1).normal(size=(100, 4))
    for scale in 1e-250, 1e-9, 1e9, 1e250:
        assert_allclose(estimate(X * scale) / scale, estimate(X), atol=1e-8)
    assert_allclose(estimate(X + 1e9) - 1e9, estimate(X), atol=1e-5)
    for dtype in np.float32, np.float64:
        largest, spoilt = np.finfo(dtype).max, X.astype(dtype)
        spoilt[:3], spoilt[3] = largest, -largest
        assert np.abs(estimate(spoilt)).max() < 0.5
        for value in dtype(0.1), largest:
            assert_array_equal(estimate(np.full((1000, 2), value)), [value, value])


@pytest.mark.parametrize("estimate", BASELINES)
def test_blocks_do_not_change_the_result(estimate, monkeypatch):
    X = np.random.default_rng(2).normal(size=(4, 30, 5))
    expected = estimate(X.transpose(1, 0, 2).reshape(30, 20)).reshape(4, 5)
    monkeypatch.setattr("robustcore._input.table.BLOCK_CELLS", 70)
    assert_allclose(estimate(X, axis=1), expected, atol=1e-9)
