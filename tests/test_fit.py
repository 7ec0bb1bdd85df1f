"""`MeanFit` and its certificate, for every method."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm
from numpy.testing import assert_array_equal

from robustcore import MeanFit, Step, fit_mean, robust_mean

METHODS = ["auto", "filter", "que"]


@pytest.fixture
def X():
    X = np.random.default_rng(0).normal(size=(500, 10))
    X[:50, 0] += 8
    return X


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    method=st.sampled_from(METHODS),
    shape=st.sampled_from([(7, 1), (40, 3), (300, 12), (30, 200), (120, 140)]),
    eps=st.floats(0.01, 0.45),
    told=st.sampled_from([0.3, 1.0]),
    distance=st.floats(0, 12) | st.sampled_from([1e3, 1e8, 1e100]),
    tightness=st.sampled_from([0, 0.3, 1, 3]),
    groups=st.integers(1, 5),
    scale=st.sampled_from([1e-9, 1, 1e9]),
    seed=st.integers(0, 1000),
)
def test_the_bound_holds_under_attack(
    method, shape, eps, told, distance, tightness, groups, scale, seed
):
    rng, m = np.random.default_rng(seed), int(eps * shape[0])
    X = rng.standard_t(5, shape) * rng.uniform(0.1, 1, shape[1])
    centres = rng.normal(size=(groups, shape[1])) * distance / np.sqrt(shape[1])
    X[:m] = tightness * X[:m] + centres[np.arange(m) % groups]
    X *= scale
    # The certificate does not depend on the estimator having been told the truth.
    fit, clean = fit_mean(X, eps=told * eps, method=method), X[m:]
    rounding = 1e-12 * (scale + np.abs(fit.mean).max())
    sigma = norm(clean - clean.mean(axis=0), 2) / np.sqrt(len(clean))
    assert norm(fit.mean - clean.mean(axis=0)) <= fit.error_bound(eps, sigma) + rounding
    if fit.weights[m:].any():
        kept = np.average(clean, axis=0, weights=fit.weights[m:])
        assert norm(fit.mean - kept) <= fit.error_bound(eps) + rounding


def test_the_bound_is_attained():
    fit = fit_mean([0.0] * 8 + [5.0] * 2, eps=0, method="filter")
    assert fit.mean == pytest.approx(1)
    assert fit.error_bound(0.2) == fit.error_bound(0.2, sigma=0) == pytest.approx(1, rel=1e-5)
    assert fit.error_bound(0) == 0


def test_the_bound_is_infinite_when_all_that_is_kept_could_be_corrupted():
    fit = MeanFit(0.0, np.full(10, 0.4), np.zeros(10), 1.0, True, (), ())
    assert fit.error_bound(0.41) == fit.error_bound(0.41, 1) == np.inf
    for arguments in (0.5,), (0.1, -1):
        with pytest.raises(ValueError, match="must lie in"):
            fit.error_bound(*arguments)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(500, 10), (40, 700), (600, 530)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_top_eigenvalue_is_a_close_upper_bound(method, shape, dtype):
    X = (3 * np.random.default_rng(1).normal(size=shape) + 100).astype(dtype)
    X[: len(X) // 10] += 5
    fit = fit_mean(X, eps=0.1, method=method)
    exact = np.linalg.eigvalsh(np.cov(X.T, aweights=fit.weights, bias=True))[-1]
    assert exact <= fit.top_eigenvalue <= 1.035 * exact
    assert_array_equal(robust_mean(X, eps=0.1, method=method), fit.mean, strict=True)


@pytest.mark.parametrize("method", METHODS)
def test_steps_tell_what_was_removed(X, method):
    X[-1, 0] = np.nan
    with pytest.warns(RuntimeWarning):
        fit = fit_mean(X, eps=0.11, sigma=1, method=method)
    assert (fit.steps[0].reason, fit.steps[0].rows.tolist()) == ("non-finite", [499])
    assert fit.weights[-1] == 0 and fit.scores[-1] == np.inf
    assert fit.outliers[:50].sum() >= 48 and fit.outliers[50:-1].sum() <= 2
    assert max(fit.steps, key=lambda step: step.weight).distance == pytest.approx(8, abs=0.7)


def test_a_fit_is_frozen_and_picklable(X):
    fit = fit_mean(X)
    copy = pickle.loads(pickle.dumps(fit))
    assert repr(copy) == repr(dataclasses.replace(fit))
    for frozen in fit, copy:
        with pytest.raises(dataclasses.FrozenInstanceError):
            frozen.converged = False
        for array in frozen.mean, frozen.weights, frozen.scores, frozen.steps[0].rows:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    assert robust_mean(X).flags.writeable


def test_the_repr_is_short_and_tells_of_doubts():
    step = Step("tight", np.arange(1000), 1000.0, 2.5)
    fit = MeanFit(np.zeros(10**5), np.ones(10**5), np.ones(10**5), 1.0, True, (step,) * 50, ())
    assert len(repr(fit)) < 1000 and "doubted" not in repr(fit) and "CONVERGED" not in repr(fit)
    assert "doubted" in repr(dataclasses.replace(fit, doubts=(step,)))


def test_progress_is_shown_only_on_request(X, capsys):
    expected = robust_mean(X)
    assert not capsys.readouterr().err
    assert_array_equal(robust_mean(X, progress=True), expected)
    assert "100%" in capsys.readouterr().err


def test_importing_the_package_stays_light():
    code = "import sys, robustcore; print(*{'scipy', 'dask', 'pandas', 'tqdm'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
