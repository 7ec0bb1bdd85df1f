"""`cells=True`: missing and wild cells are left out one by one."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import fit_mean, robust_mean


def damaged(clean, holes=0.1, spikes=0.03, seed=1):
    """The table with holes and spikes, and where they are."""
    rng = np.random.default_rng(seed)
    wild = clean.max(axis=0) + np.ptp(clean, axis=0) * 5 * 100 ** rng.random(clean.shape)
    X = np.where(rng.random(clean.shape) < spikes, wild, clean)
    X[rng.random(clean.shape) < holes] = np.nan
    return X, clean != X


def excess(estimate, clean):
    """The distance to the clean mean, in its standard errors."""
    return norm(estimate - clean.mean(axis=0)) / np.sqrt(clean.var(axis=0).sum() / len(clean))


@pytest.fixture
def clean():
    return np.random.default_rng(0).normal(3, 1, size=(1000, 40))


@pytest.mark.parametrize("told", [{}, {"eps": 0, "method": "filter"}], ids=["auto", "filter"])
def test_exactly_the_damaged_cells_are_left_out(clean, told):
    X, bad = damaged(clean)
    before = X.copy()
    fit = fit_mean(X, cells=True, **told)
    assert_array_equal(fit.cells, bad)
    assert_array_equal(fit.cell_counts, bad.sum(axis=0))
    assert not fit.outliers.any()
    assert_allclose(fit.mean, np.mean(clean, axis=0, where=~bad), rtol=1e-12)
    assert_array_equal(robust_mean(X, cells=True, n_threads=2, **told), fit.mean)
    assert_array_equal(X, before)


@pytest.mark.parametrize("shift", [1.5, 8, 1e4])
def test_bad_rows_go_too(clean, shift):
    X = clean.copy()
    X[:150] += shift
    rng = np.random.default_rng(2)
    X[rng.random(X.shape) < 0.03] = 200
    X[rng.random(X.shape) < 0.1] = np.nan
    fit = fit_mean(X, cells=True)
    assert fit.outliers[:150].mean() > 0.95 and fit.outliers[150:].mean() < 0.02
    assert excess(fit.mean, clean[150:]) < 0.7


COLUMNS = {
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.3, shape),
    "sales": lambda rng, shape: rng.gamma(2, 50, shape) * (rng.random(shape) < 0.4),
    "rare sales": lambda rng, shape: rng.gamma(0.4, 50, shape) * (rng.random(shape) < 0.08),
    "flags": lambda rng, shape: 1.0 * (rng.random(shape) < 0.02),
    "counts": lambda rng, shape: 1.0 * rng.poisson(0.05, shape),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("d", [1, 30])
def test_a_skewed_or_zero_inflated_column_keeps_its_tail(kind, d):
    clean = COLUMNS[kind](np.random.default_rng(0), (2000, d))
    assert np.count_nonzero(fit_mean(clean, cells=True, eps=0).cells) <= 1
    if d > 1:
        assert excess(robust_mean(damaged(clean)[0], cells=True, eps=0), clean) < 0.8


def test_spikes_of_fifteen_deviations_are_found_where_most_columns_have_them(clean):
    bad = np.random.default_rng(1).random(clean.shape) < 0.03
    assert_array_equal(fit_mean(np.where(bad, clean + 15, clean), cells=True).cells, bad)


@pytest.mark.parametrize(("axis", "order"), [(0, "C"), (0, "F"), (2, "C")])
def test_a_stack_of_frames_loses_its_cosmic_rays(axis, order):
    rng = np.random.default_rng(0)
    frames = rng.uniform(100, 900, (40, 50)) + rng.normal(0, 5, (15, 40, 50))
    frames[:, 0] = 1000
    rays = rng.random(frames.shape) < 0.02
    X = np.moveaxis(frames + rays * rng.uniform(3000, 9000, frames.shape), 0, axis)
    fit = fit_mean(X.astype("f4", order), axis, cells=True)
    assert fit.mean.dtype == np.float32 and not fit.outliers.any()
    found = np.moveaxis(fit.cells, axis, 0)
    assert found[rays].all() and found[~rays].mean() < 1e-3
    assert np.abs(fit.mean - np.mean(frames, axis=0, where=~rays)).max() < 4


def test_units_do_not_matter(clean):
    X, _ = damaged(np.exp(clean))
    units = 10.0 ** np.linspace(-100, 100, 40)
    plain, scaled = (fit_mean(table, cells=True, eps=0) for table in (X, X * units))
    assert_array_equal(scaled.cells, plain.cells)
    assert_allclose(scaled.mean / units, plain.mean)


def test_cells_near_the_largest_float(clean):
    clean[::50, 3], clean[1::50, 4], clean[2::50, 5] = 1.7e308, -1.7e308, np.inf
    expected = np.mean(clean, axis=0, where=np.abs(clean) < 100)
    assert_allclose(robust_mean(clean, cells=True), expected)


def test_a_column_with_no_value_is_nan_with_a_warning(clean):
    frame = pd.DataFrame(clean[:, :3], columns=["age", "gone", "height"]).astype("Float64")
    frame["gone"] = pd.array([None] * 1000, "Float64")
    frame.iloc[:700] = None
    with pytest.warns(RuntimeWarning, match="no value: 'gone'$") as caught:
        fit = fit_mean(frame, cells=True)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(fit.mean, frame.mean().astype(float))
    assert "gone (1000), age (700), height (700)" in repr(pickle.loads(pickle.dumps(fit)))
    with pytest.warns(RuntimeWarning, match="no value: 0, 1$"):
        assert np.isnan(robust_mean(np.full((4, 2), np.nan), cells=True)).all()


def test_masked_cells_count_as_missing(clean):
    masked = np.ma.masked_greater(clean, 4.5)
    assert_allclose(robust_mean(masked, cells=True), masked.mean(axis=0))


def test_the_default_names_the_option_and_raise_still_refuses(clean):
    X, _ = damaged(clean, spikes=0)
    with pytest.raises(ValueError, match="cells=True"):
        robust_mean(X)
    with pytest.warns(RuntimeWarning, match="cells=True"):
        robust_mean(X[:, :3])
    with pytest.raises(ValueError, match="nan_policy"):
        robust_mean(X, cells=True, nan_policy="raise")
    spiked, bad = damaged(clean, holes=0)
    assert_array_equal(fit_mean(spiked, cells=True, nan_policy="raise").cells, bad)


def test_the_certificate_is_that_of_the_filled_table(clean):
    X, _ = damaged(np.exp(clean))
    fit = fit_mean(X, cells=True)
    filled = np.where(fit.cells, fit.mean, X)
    assert_allclose(np.average(filled, axis=0, weights=fit.weights), fit.mean)
    exact = np.linalg.eigvalsh(np.cov(filled.T, aweights=fit.weights, bias=True))[-1]
    assert exact <= fit.top_eigenvalue <= 1.035 * exact
    assert np.isfinite(copy.copy(fit).scores).all()


def test_weights_decide_what_is_wild_and_a_reference_may_have_holes(clean):
    X, bad = damaged(clean)
    weights = np.random.default_rng(3).uniform(1, 3, 1000)
    junk = np.vstack([X, np.full((3000, 40), 1e9)])
    found = robust_mean(
        junk,
        cells=True,
        sample_weight=np.r_[weights, [0] * 3000],
        reference=np.where(bad, np.nan, X)[:30],
    )
    assert_allclose(found, np.average(clean, axis=0, weights=weights[:, None] * ~bad))


def test_spikes_go_from_columns_that_hold_only_a_few_other_cells():
    rng = np.random.default_rng(0)
    clean = 1.0 * rng.poisson(rng.uniform(0.001, 0.006, 300), (2000, 300))
    X, bad = damaged(clean, holes=0)
    assert fit_mean(X, cells=True).cells[bad].mean() > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_spikes_go_from_a_column_of_zeros_if_most_columns_have_them(seed):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(1500, 20))
    X, bad = damaged(clean, holes=0, seed=seed)
    X[~bad[:, 0], 0] = 0
    fit = fit_mean(X, cells=True)
    assert_array_equal(fit.cells, bad)
    assert fit.mean[0] == 0


@pytest.mark.parametrize("seed", range(4))
def test_holes_do_not_hide_a_crowd_of_copies(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(1000, 20))
    X[:200] = X.std(axis=0)
    X[rng.random(X.shape) < 0.15] = np.nan
    gone = fit_mean(X, cells=True).outliers
    assert gone[:200].mean() > 0.95 and gone[200:].mean() < 0.01
