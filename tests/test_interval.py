"""Standard errors and intervals, against SciPy, brute force and known populations."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats

from robustcore import fit_mean


def spoilt(seed=0, n=300, d=4):
    X = np.random.default_rng(seed).gamma(4, size=(n, d))
    X[:6] += 1e4
    return X


def by_brute_force(x, w, confidence=0.95):
    """The standard error and interval of one column, from the residuals' own matrix."""
    x, p = x[w > 0], w[w > 0] / w.sum()
    mean, residuals = p @ x, np.eye(len(x)) - p
    form = residuals.T @ np.diag(p**2) @ residuals
    error = np.sqrt(x @ form @ x * (p @ p) / np.trace(form))
    t = stats.t.ppf((1 + confidence) / 2, np.trace(form) ** 2 / np.sum(form**2))
    second, third = (np.average((x - mean) ** k, weights=p**2) for k in (2, 3))
    skew = third / second**1.5 * np.sum(p**3) / (p @ p) ** 1.5

    def hall(u, target):
        return u + skew * u**2 / 3 + skew**2 * u**3 / 27 + skew / 6 - target

    right, left = (optimize.brentq(hall, -99, 99, (end,)) for end in (t, -t))
    return error, mean - max(right, t) * error, mean - min(left, -t) * error


def bars(fit, confidence=0.95):
    return np.array([fit.standard_error, *fit.interval(confidence)])


def test_without_skew_it_is_students_interval_on_the_kept_rows():
    half = np.random.default_rng(0).normal(size=(40, 3))
    clean = 7 + np.vstack([half, -half])
    fit = fit_mean(np.vstack([clean, np.full((3, 3), 1e6)]))
    assert_allclose(fit.standard_error, stats.sem(clean))
    assert_allclose(fit.interval(0.9), stats.t.interval(0.9, 79, 7, stats.sem(clean)))


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("kind", ["dense", "sparse", "dask", "mapped", "cells"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kind_of_input_agrees_with_brute_force(kind, grouped, weighted, tmp_path):
    rng, X = np.random.default_rng(1), spoilt()
    X[6:, 1] *= rng.random(294) < 0.7
    X[rng.integers(300, size=20), rng.integers(4, size=20)] = np.nan
    w = rng.integers(4, size=300) if weighted else np.ones(300)
    by = rng.integers(3, size=300) if grouped else np.zeros(300, int)
    given = sparse.csr_array(X) if kind == "sparse" else X
    if kind == "dask":
        given = pytest.importorskip("dask.array").from_array(X, (70, 2))
    if kind == "mapped":
        np.save(tmp_path / "rows.npy", X.astype(">f8"))
        given = np.load(tmp_path / "rows.npy", mmap_mode="r")
    fit = fit_mean(given, sample_weight=w, by=by if grouped else None, cells=kind == "cells")
    found = bars(fit, 0.9).reshape(3, -1, 4)
    for group, j in np.ndindex(found.shape[1:]):
        own = w * fit.weights * (by == group) * (1 if fit.cells is None else ~fit.cells[:, j])
        assert_allclose(found[:, group, j], by_brute_force(X[:, j], own, 0.9), 1e-6)


FRAME = pd.DataFrame(spoilt(), columns=list("abcd")).assign(k=np.arange(300) % 3)
VECTORS = pl.DataFrame({"v": spoilt(), "k": np.arange(300) % 3})
CALLS = {
    "scalar": lambda: fit_mean(spoilt()[:, 0]),
    "single": lambda: fit_mean(spoilt().astype(np.float32)),
    "keepdims": lambda: fit_mean(spoilt().T, 1, keepdims=True),
    "fortran": lambda: fit_mean(np.asfortranarray(spoilt(d=6).reshape(-1, 2, 3))),
    "pandas": lambda: fit_mean(FRAME),
    "pandas by": lambda: fit_mean(FRAME, by="k"),
    "pandas key columns": lambda: fit_mean(FRAME.groupby("k", as_index=False)),
    "pandas series by": lambda: fit_mean(FRAME.groupby("k")["a"]),
    "polars by": lambda: fit_mean(VECTORS, by="k"),
    "arrow": lambda: fit_mean(pa.table(FRAME)),
}


@pytest.mark.parametrize("call", CALLS)
def test_results_are_shaped_and_labelled_as_the_mean_and_survive_a_pickle(call):
    fit = CALLS[call]()
    stored = pickle.dumps(fit)
    assert b"narwhals" not in stored
    for each in (fit, pickle.loads(stored)):
        for found in (each.standard_error, *each.interval()):
            assert type(found) is type(fit.mean) and found.shape == fit.mean.shape
            for label in ("dtype", "axes", "schema"):
                assert str(getattr(found, label, "")) == str(getattr(fit.mean, label, ""))


def test_each_cell_of_a_fortran_image_has_its_own_error():
    X = np.random.default_rng(0).normal(size=(200, 2, 3)) * np.arange(1, 7).reshape(2, 3)
    assert_allclose(fit_mean(np.asfortranarray(X)).standard_error, stats.sem(X), 0.05)


@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e20, 1e200])
@pytest.mark.parametrize("by", [None, np.arange(300) % 2])
def test_error_bars_follow_the_unit(unit, by):
    X = spoilt()
    assert_allclose(bars(fit_mean(X * unit, by=by)) / unit, bars(fit_mean(X, by=by)), 1e-6)


def test_a_large_offset_costs_no_digits_and_a_constant_has_no_error():
    X = np.column_stack([1e12 + np.arange(100.0), np.full(100, 0.1)])
    assert_allclose(fit_mean(X).standard_error, [stats.sem(np.arange(100)), 0])


@pytest.mark.parametrize("seed", range(3))
def test_money_is_covered_better_than_by_students_t(seed):
    X = np.random.default_rng(seed).lognormal(0, 1.5, (100, 3000))
    # Each column is a sample of its own, and so no row is to be removed.
    low, high = fit_mean(X, eps=0, sigma=1e9, method="filter").interval()
    least, most = stats.t.interval(0.95, 99, X.mean(axis=0), stats.sem(X))
    truth = np.exp(1.5**2 / 2)
    ours, students = (np.mean((a < truth) & (truth < b)) for a, b in [(low, high), (least, most)])
    assert students + 0.04 < ours < 0.96


def test_weighted_means_of_faulty_tables_are_covered():
    rng = np.random.default_rng(0)
    w, X = rng.lognormal(0, 1, (300, 100)), rng.normal(size=(300, 100, 5))
    X[:, :2], w[:, :2] = 1e5, 1
    low, high = fit_mean(
        X.reshape(-1, 5), by=np.arange(300).repeat(100), sample_weight=w.ravel()
    ).interval()
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98


def test_one_row_has_no_interval():
    fit = fit_mean([[1.0, 2.0]])
    assert np.isnan(fit.standard_error).all()
    with pytest.raises(ValueError, match="at least 2 rows"):
        fit.interval()
    low, _ = fit_mean([1.0, 2.0, 3.0, 4.0], by=[0, 0, 0, 1]).interval()
    assert_array_equal(np.isnan(low), [False, True])


@pytest.mark.parametrize("confidence", [0, 1, 95, -0.5, np.nan, "0.9", True])
def test_a_confidence_must_be_a_share(confidence):
    with pytest.raises((ValueError, TypeError), match="confidence must"):
        fit_mean(spoilt()).interval(confidence)


def test_neither_the_table_nor_a_result_can_change_the_error_bars():
    fit = fit_mean(X := spoilt())
    before = bars(fit)
    X[:] = fit.standard_error[:] = fit.interval()[0][:] = 0
    assert_array_equal(bars(fit), before)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", ["2651630", "40a7dba"])
def test_a_fit_that_was_stored_without_them_says_so(release):
    stored = (Path(__file__).with_name("released") / f"{release}.pickle").read_bytes()
    fit = pickle.loads(stored)[1]["fit"]
    for ask in (lambda: fit.standard_error, fit.interval):
        with pytest.raises(ValueError, match=r"earlier release.*fit_mean again"):
            ask()


def test_cells_that_the_fit_left_out_unasked_are_not_in_the_error():
    X = np.random.default_rng(0).normal(size=(300, 100))
    X[np.random.default_rng(1).random(X.shape) < 0.02] = 1e5
    assert_allclose(fit_mean(X).standard_error, pd.DataFrame(X).mask(X == 1e5).sem())
