"""Masks, narrow floats and reductions of astropy, ml_dtypes, xarray and SciPy."""

import functools

import ml_dtypes
import numpy as np
import pytest
import xarray
from astropy.nddata import CCDData, NDData
from astropy.units import cm, m
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import bootstrap, permutation_test

from robustcore import coordinate_median, fit_mean, geometric_median, robust_mean

RNG = np.random.default_rng(0)
FRAMES = RNG.normal(5, 1, (12, 4, 3))
MASK = RNG.random(FRAMES.shape) < 0.1
MASKED = {
    "Masked": Masked,
    "with a unit": lambda cells, mask: Masked(cells * m, mask),
    "CCDData": lambda cells, mask: CCDData(cells, mask=mask, unit="adu"),
    "NDData": lambda cells, mask: NDData(cells, mask=mask),
}


@pytest.mark.parametrize("kind", MASKED)
def test_astropys_masks_count_as_numpys(kind):
    masked = MASKED[kind]
    for X in masked(FRAMES, MASK), list(map(masked, FRAMES, MASK)):
        fit = fit_mean(X, cells=True, eps=0, method="filter")
        assert_array_equal(fit.cells, MASK)
        assert_allclose(fit.mean, np.ma.masked_array(FRAMES, MASK).mean(axis=0))


def test_masks_count_in_nested_lists_and_may_be_absent():
    nested = [list(frame) for frame in np.ma.masked_array(FRAMES, MASK)]
    assert_array_equal(fit_mean(nested, cells=True).cells, MASK)
    assert_array_equal(robust_mean([CCDData(f, unit="adu") for f in FRAMES]), robust_mean(FRAMES))


@pytest.mark.parametrize("name", [n for n in dir(ml_dtypes) if n.startswith(("float8", "int4"))])
def test_narrow_types_are_read_as_float32(name):
    X = np.random.default_rng(0).uniform(0.5, 6, (200, 3)).astype(getattr(ml_dtypes, name))
    for estimate in robust_mean, coordinate_median:
        for form in X, list(X), X[:, 0]:
            expected = estimate(np.asarray(form).astype("f4"))
            assert_allclose(estimate(form), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("estimate", [robust_mean, coordinate_median])
@pytest.mark.parametrize(
    ("dim", "axis"),
    [("t", 0), ("x", 2), (["t", "y"], (0, 1)), (["t", "y", "x"], None), (None, None)],
)
def test_xarray_reduces_with_it(estimate, dim, axis):
    stack = xarray.DataArray(FRAMES, dims=["t", "y", "x"], name="flux")
    for found in stack.reduce(estimate, dim), stack.to_dataset().reduce(estimate, dim)["flux"]:
        assert found.dims == stack.mean(dim).dims
        assert_allclose(found, estimate(FRAMES, axis))
    assert_allclose(estimate(stack), estimate(FRAMES, 0))


@pytest.mark.parametrize("estimate", [robust_mean, geometric_median])
@pytest.mark.parametrize("seed", range(3))
def test_scipys_bootstrap_takes_each_resample_alone(seed, estimate):
    x = np.random.default_rng(seed).normal(size=100)
    x[:5] = 1000
    options = {"n_resamples": 100, "method": "percentile", "random_state": seed}
    found, alone = (bootstrap((x,), estimate, vectorized=v, **options) for v in (None, False))
    assert_allclose(found.bootstrap_distribution, alone.bootstrap_distribution)
    assert np.abs(found.confidence_interval).max() < 0.6


WRAPPED = {
    "lambda": lambda x, axis: robust_mean(x, axis),
    "options passed on": lambda x, axis, **more: robust_mean(x, axis=axis, **more),
    "comprehension": lambda *samples, axis: sum([robust_mean(x, axis) for x in samples]),
    "weights": functools.partial(robust_mean, sample_weight=1 + np.arange(100) % 2),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_a_wrapper_that_hands_axis_on_takes_each_resample_alone(wrapper):
    x, statistic = np.r_[[1000] * 5, RNG.normal(size=95)], WRAPPED[wrapper]
    options = {"n_resamples": 50, "method": "percentile", "random_state": 0}
    found = bootstrap((x,), statistic, **options)
    alone = bootstrap((x,), lambda sample: statistic(sample, axis=0), **options)
    assert_allclose(found.bootstrap_distribution, alone.bootstrap_distribution)


def test_a_permutation_test_sees_a_shift_behind_wild_values():
    def difference(x, y, axis):
        return robust_mean(x, axis) - robust_mean(y, axis)

    x, y = np.random.default_rng(0).normal([[0], [1]], 1, (2, 100))
    x[:5] = y[:5] = 1000
    assert permutation_test((x, y), difference, n_resamples=199, random_state=0).pvalue < 0.02
    with pytest.raises(ValueError, match="fit_mean takes one sample"):
        bootstrap((x,), lambda x, axis: fit_mean(x, axis).mean, n_resamples=9)


@pytest.mark.filterwarnings("ignore:left out", "ignore:the mean is NaN")
def test_xarrays_windows_are_taken_one_by_one():
    x = np.random.default_rng(0).normal(size=(40, 20, 2))
    x[np.arange(40), np.arange(40) % 20] = 1000  # one in each window, and in every place of some
    log = xarray.DataArray(x.reshape(800, 2), dims=["t", "sensor"])
    found = log.coarsen(t=20).reduce(robust_mean)
    assert_allclose(found, np.apply_along_axis(robust_mean, 1, x))
    assert np.abs(found).max() < 1.5
    moving = log.rolling(t=20).reduce(robust_mean)
    assert_allclose(moving[19::20], found)
    assert moving[:19].isnull().all()


def test_a_users_own_last_axis_still_runs_over_whole_rows():
    def centre(X, axis):
        return robust_mean(X, axis)

    X = np.random.default_rng(0).normal(size=(3, 200))
    X[0, :20] = 1000
    assert_allclose(centre(X, -1), robust_mean(X.T))
    assert_allclose(centre(X, -1), X[:, 20:].mean(axis=1))


def test_rows_in_different_units_are_refused():
    assert robust_mean([np.ones(1) * m] * 3) == 1
    with pytest.raises(ValueError, match="different units, cm and m"):
        robust_mean([np.ones(2) * m, np.full(2, 100) * cm])
