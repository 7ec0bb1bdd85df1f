"""People share fits, so none may hold a row of the table, in any units."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.stats import spearmanr

from robustcore import fit_covariance, fit_mean
from robustcore._scores.company import _handfuls
from robustcore._scores.scoring import _removed_groups
from robustcore.poisoning import find_poison
from robustcore.sklearn import RobustCovariance, RobustMean, SpectralOutlierDetector

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def arrays_in(stored):
    """Every array that a pickle of `stored` holds."""
    found = []

    class Spy(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                found.append(value)
            return NotImplemented

    Spy(io.BytesIO()).dump(stored)
    return found


def rows_found(stored, X):
    """How many rows of `X` are in the pickle: as they are, or under any stored centre and gain."""
    d, arrays = X.shape[1], arrays_in(stored)
    vectors = [a for a in arrays if a.shape == (d,)]
    lines = [a.reshape(-1, d) for a in arrays if a.shape[-1:] == (d,)]
    lines += [a.T for a in arrays if a.ndim == 2 and len(a) == d]
    lines += [a @ b for a in arrays for b in arrays if a.ndim == 2 and b.shape == (a.shape[1], d)]
    lines = np.vstack([np.empty((0, d)), *lines])
    seen = np.zeros(len(X), dtype=bool)
    for centre in [0, *vectors]:
        for gain in [1, *vectors]:
            rows = (X - centre) * gain
            squares = (rows**2).sum(axis=1)
            gaps = squares[:, None] - 2 * rows @ lines.T + (lines**2).sum(axis=1)
            seen |= gaps.min(axis=1, initial=np.inf) < 1e-9 * squares
    return int(seen.sum())


def table(n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    X[: n // 10] += 9
    return X


FITS = {
    "mean": fit_mean,
    "cells": lambda X: fit_mean(X, cells=True),
    "sparse": lambda X: fit_mean(sparse.csr_array(X)),
    "covariance": fit_covariance,
    "centre": lambda X: RobustMean().fit(X),
    "detector": lambda X: SpectralOutlierDetector().fit(X),
    "ellipse": lambda X: RobustCovariance(n_components=2).fit(X),
    "poison": lambda X: find_poison(X, np.arange(len(X)) % 2),
}


@pytest.mark.parametrize("shape", [(4, 6), (11, 6), (301, 6), (60, 120)])
@pytest.mark.parametrize("kind", FITS)
def test_no_fit_holds_a_row(kind, shape):
    X = table(*shape)
    assert rows_found(FITS[kind](X), X) == 0


@pytest.mark.parametrize("release", ["2651630", "40a7dba"])
@pytest.mark.parametrize("key", ["fit", "centre", "detector"])
def test_an_old_fit_loses_its_rows_when_it_is_stored_again(release, key):
    X, stored, _ = pickle.loads((Path(__file__).parent / f"released/{release}.pickle").read_bytes())
    assert rows_found(stored[key], X) == 0
    if release == "40a7dba" and key == "fit":
        rule = stored[key].scoring.rule
        # The search does see landmarks.
        assert rows_found([rule.shape, rule.company.basis], X) > len(X) / 2
        new = 2 * np.random.default_rng(1).normal(size=(300, X.shape[1]))
        before, after = stored[key].score(new), pickle.loads(pickle.dumps(stored[key])).score(new)
        assert spearmanr(before, after).statistic > 0.97
        assert np.mean((fit_mean(X).score(new) > 5) == (after > 5)) > 0.95


def test_a_pickle_is_small_and_scores_as_the_fit_did():
    X = table(10_000, 100)
    fit = fit_mean(X)
    stored = pickle.dumps(fit)
    assert len(stored) < X.nbytes / 20
    assert_array_equal(pickle.loads(stored).score(X[:9]), fit.score(X[:9]))


@pytest.mark.parametrize("n", [5, 9, 10, 11, 203])
@pytest.mark.parametrize("levels", [1, 2, 1000])
def test_every_row_is_in_one_summary_of_five_or_more(n, levels):
    x = np.random.default_rng(0).integers(levels, size=n).astype(np.float32)
    handfuls = _handfuls((x[:, None] - x) ** 2)
    assert min(map(len, handfuls)) >= 5
    assert_array_equal(np.sort(np.concatenate(handfuls)), np.arange(n))


def test_no_two_removed_groups_differ_by_a_few_rows():
    steps = [np.arange(20), np.arange(20, 30), np.array([30])]
    assert [len(g) for g in _removed_groups(np.arange(99) <= 30, steps)] == [20, 10, 30]
    assert [len(g) for g in _removed_groups(np.arange(99) < 40, steps)] == [20, 10, 40]
