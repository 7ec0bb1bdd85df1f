"""Masks, narrow floats and reductions of astropy, ml_dtypes, xarray and SciPy."""

import ml_dtypes
import numpy as np
import pytest
import xarray
from astropy.nddata import CCDData, NDData
from astropy.units import m
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import bootstrap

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
