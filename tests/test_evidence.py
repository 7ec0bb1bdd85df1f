"""`sample_weight=` and `reference=`, and what a step says about itself."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import MeanFit, Step, _robustcore, fit_mean, robust_mean
from robustcore.sklearn import RobustMean


@pytest.fixture
def X():
    X = np.random.default_rng(0).normal(size=(600, 6))
    X[:60, 4] += 40
    return X


@pytest.fixture
def weights():
    return np.random.default_rng(1).uniform(0.2, 3, 600)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_the_mean_is_the_weighted_average_of_the_clean_rows(X, weights, scale):
    fit = fit_mean(X, sample_weight=weights * scale)
    assert_allclose(fit.mean, np.average(X[60:], axis=0, weights=weights[60:]))
    assert fit.removed_fraction == pytest.approx(weights[:60].sum() / weights.sum())
    assert sum(step.weight for step in fit.steps) == pytest.approx(600 * fit.removed_fraction)
    exact = np.linalg.eigvalsh(np.cov(X[60:].T, aweights=weights[60:], bias=True))[-1]
    assert exact <= fit.top_eigenvalue <= 1.035 * exact
    assert_array_equal(RobustMean().fit(X, sample_weight=weights * scale).location_, fit.mean)


def test_equal_weights_change_nothing(X):
    assert_array_equal(robust_mean(X, sample_weight=[7] * 600), robust_mean(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("junk", [np.nan, 1e200, 5])
def test_a_row_of_weight_zero_is_absent(X, junk):
    padded, weights = np.vstack([np.full((2000, 6), junk), X]), np.arange(2600) >= 2000
    found = fit_mean(padded, sample_weight=weights, nan_policy="raise")
    assert_allclose(found.mean, X[60:].mean(axis=0))
    assert found.removed_fraction == pytest.approx(0.1)


def test_the_half_that_must_stay_is_one_of_weight(X):
    X[:400] = X[200:] + 100
    weights = np.where(np.arange(600) < 400, 0.05, 1)
    assert norm(robust_mean(X, sample_weight=weights) - X[400:].mean(axis=0)) < 1e-9
    X[:400] = np.nan
    with pytest.warns(RuntimeWarning, match="400 of 600"):
        assert_allclose(robust_mean(X, sample_weight=weights), X[400:].mean(axis=0))
    X[:400], X[400:] = 0, np.nan
    with pytest.raises(ValueError, match=r"200 of 600 rows.*half of sample_weight"):
        robust_mean(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1, 1], "is -1 in row 1"),
        ([1, 1, np.nan], "is nan in row 2"),
        ([np.inf, 1, 1], "is inf in row 0"),
        ([0, 0, 0], "zero in every row"),
        ([1, 1], "one entry for each row"),
        (np.ones((3, 3)), "one entry for each row"),
        (2, "one entry for each row"),
        (list("abc"), "text"),
    ],
)
def test_bad_weights_are_refused_by_name(weights, cause):
    with pytest.raises((ValueError, TypeError), match=f"sample_weight .*{cause}"):
        robust_mean(np.eye(3), sample_weight=weights)


@pytest.fixture
def seen_by_core(monkeypatch):
    """The table and the reference of each call of the core."""
    calls, fit = [], _robustcore.fit_mean

    def spy(*arguments):
        calls.append((arguments[0], arguments[10]))
        return fit(*arguments)

    monkeypatch.setattr(_robustcore, "fit_mean", spy)
    return calls


def test_the_reference_reaches_the_core_in_the_order_of_the_table(X, seen_by_core):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    shuffled = frame.iloc[-9:, ::-1].assign(note="checked")
    robust_mean(frame, reference=shuffled)
    robust_mean(frame.T, axis=1, reference=frame.iloc[-9:, ::-1].T)
    robust_mean(
        pl.DataFrame(frame.to_dict("list")), reference=pl.DataFrame(shuffled.to_dict("list"))
    )
    RobustMean(reference=shuffled).fit(frame)
    cube = X.reshape(600, 2, 3)
    robust_mean(np.asfortranarray(cube), reference=cube[-9:])
    robust_mean(np.moveaxis(cube, 0, 2), axis=2, reference=np.moveaxis(cube[-9:], 0, 2))
    robust_mean(X[:, 0], reference=X[-9:, 0].tolist())
    assert len(seen_by_core) == 7
    for rows, reference in seen_by_core:
        assert_array_equal(reference, rows[-9:])


def test_the_reference_is_not_averaged_in_and_is_checked_against_the_table(X):
    trusted = np.random.default_rng(5).normal(size=(30, 6))
    assert_allclose(robust_mean(X, reference=trusted), X[60:].mean(axis=0))
    with pytest.warns(RuntimeWarning, match="reference disagrees"):
        robust_mean(X, reference=trusted + 25)
    trusted[3, 1] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 30 rows of reference"):
        robust_mean(X, reference=trusted)


def test_a_bad_reference_is_refused_by_name(X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for reference, cause in [
        (X[:4], "at least 5 rows"),
        (X[:9, :5], r"rows of shape \(5,\)"),
        (X[0], "in 2 dimensions"),
        (frame.drop(columns="c"), r"lacks columns that X has: \['c'\]"),
        (frame[list("abcdefa")], "names repeat"),
    ]:
        with pytest.raises(ValueError, match=f"reference .*{cause}"):
            robust_mean(frame, reference=reference)


def test_a_step_names_its_columns_in_the_users_order(X):
    fit = fit_mean(np.asfortranarray(X.reshape(600, 2, 3)[:, ::-1]))
    assert fit.steps[0].columns[0] == 1 and 0.5 < fit.steps[0].confidence <= 1
    fit = fit_mean(pd.DataFrame(X, columns=list("abcdef")))
    assert "mostly in e" in repr(pickle.loads(pickle.dumps(fit)))


def test_the_bound_is_in_shares_of_weight():
    step = Step("far", np.array([0]), 1.0, 2.0)
    fit = MeanFit(
        0.0, np.array([0.0, 1, 1]), np.ones(3), 4.0, True, (step,), (), np.r_[0.3, 2, 0.7]
    )
    assert fit.error_bound(0.1) == pytest.approx(2 * np.sqrt(0.1 / 0.8))
