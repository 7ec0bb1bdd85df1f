import pickle
import runpy
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import MinCovDet
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.decomposition import PCA

from robustcore import fit_covariance, fit_mean
from robustcore.sklearn import RobustCovariance

# Each takes standard Gaussian rows and a unit vector.
FAULTS = {
    "shifted": lambda Z, v: Z + 4 * v,
    "far": lambda Z, v: Z + 1e9 * v,
    "opposite": lambda Z, v: Z + 6 * np.sign(Z[:, :1]) * v,
    "wider": lambda Z, v: 2 * Z,
    "point": lambda Z, v: 0 * Z + 4 * v,
    "point at the centre": lambda Z, v: 0 * Z,
}


def gaussian(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def correlated(n, d, fault=None, bad=0):
    """The rows, and the matrix that maps standard Gaussian rows to the clean ones."""
    Z, v = gaussian(n, d), gaussian(1, d, 1)[0]
    if fault:
        Z[:bad] = FAULTS[fault](Z[:bad], v / np.linalg.norm(v))
    root = np.linalg.qr(gaussian(d, d, 2))[0] * np.geomspace(1, 10, d)
    return Z @ root.T + 3, root


def error(covariance, root):
    inverse = np.linalg.inv(root)
    return np.linalg.norm(inverse @ covariance @ inverse.T - np.eye(len(root)))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("n", "d", "bad"), [(2000, 20, 200), (2000, 20, 400), (3000, 60, 600)])
def test_the_error_is_near_that_of_the_clean_rows(fault, n, d, bad):
    X, root = correlated(n, d, fault, bad)
    assert error(fit_covariance(X).covariance, root) < 1.2 * error(np.cov(X[bad:].T), root)


@pytest.mark.parametrize("shape", [(30, 2), (200, 1), (300, 30), (20_000, 4)])
def test_clean_rows_give_their_own_covariance(shape):
    X, root = correlated(*shape)
    fit = fit_covariance(X)
    assert fit.support.mean() > 0.96
    assert error(fit.covariance, root) < 1.1 * error(np.atleast_2d(np.cov(X.T)), root) + 0.03


def test_the_cut_does_not_narrow_the_estimate():
    X, root = correlated(40_000, 2, "far", 4000)
    assert error(fit_covariance(X, support_fraction=0.5).covariance, root) < 0.04


@pytest.fixture
def lenient_mean(monkeypatch):
    """A mean that keeps every row, so that only the covariance's own search is judged."""

    def keep_all(rows, **_):
        return SimpleNamespace(outliers=np.zeros(len(rows), bool), steps=(), doubts=(), cells=None)

    monkeypatch.setattr("robustcore._covariance.support.fit_mean", keep_all)


def flagged(rng, n):
    flag = rng.random((n, 1)) < 0.1
    return np.c_[flag, rng.normal(size=(n, 6)) + 12 * flag * np.eye(6)[0]]


def zero_together(rng, n):
    return (rng.random((n, 1)) < 0.75) * rng.gamma(4, size=(n, 8))


def two_clusters(rng, n):
    return rng.exponential(size=(n, 6)) + 15 * (np.arange(n) < 0.4 * n)[:, None]


ORDINARY = {
    "uniform": lambda rng, n: rng.random((n, 2)),
    "money": lambda rng, n: rng.lognormal(3, 1.5, (n, 4)),
    "one long tail": lambda rng, n: np.c_[rng.normal(size=(n, 10)), rng.lognormal(size=n)],
    "heavy rows": lambda rng, n: rng.normal(size=(n, 10)) / np.sqrt(rng.chisquare(4, (n, 1))),
    "counts": lambda rng, n: rng.poisson(rng.gamma(1, 3, (n, 1)) * np.ones(6)),
    "three levels": lambda rng, n: rng.choice(3, (n, 6), p=[0.45, 0.45, 0.1]),
    "flag": flagged,
    "zero together": zero_together,
    "some zero together": lambda rng, n: np.c_[zero_together(rng, n), rng.normal(size=(n, 3))],
    "two clusters": two_clusters,
}


@pytest.mark.parametrize("n", [500, 3000, 20_000])
@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_table_gets_its_own_covariance(kind, n, lenient_mean):
    for seed in range(3):
        X = ORDINARY[kind](np.random.default_rng(seed), n)
        assert_allclose(fit_covariance(X).covariance, np.cov(X.T, ddof=0), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_wine])
def test_a_real_table_keeps_its_rows_and_its_axes(load):
    X = load().data
    fit, plain = fit_covariance(X), PCA().fit(X)
    assert_array_equal(fit.support, ~fit_mean(X).outliers)
    assert fit.support.mean() > 0.99
    assert (abs(fit.components[:2] @ plain.components_[:2].T).diagonal() > 0.99).all()


def test_the_tight_core_is_that_of_the_minimum_covariance_determinant():
    X = np.random.default_rng(0).lognormal(0, 0.7, (1000, 4))
    ours, theirs = RobustCovariance(support_fraction=0.5).fit(X), MinCovDet(random_state=0).fit(X)
    assert theirs.support_.mean() < 0.8 and (ours.support_ == theirs.support_).mean() > 0.9
    assert (ours.raw_support_ == theirs.raw_support_).mean() > 0.85


@pytest.mark.parametrize("n", [300, 12_000])
@pytest.mark.parametrize("share", [0.5, 0.75, 0.95])
def test_the_core_holds_its_share_and_the_farthest_rows_go_first(share, n):
    X = correlated(n, 5, "far", n // 5)[0]
    support = fit_covariance(X, support_fraction=share).support
    assert support.mean() >= share
    assert support[: n // 5].sum() == max(round(share * n) - 4 * n // 5, 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_tight_fifth_goes_from_a_table_of_groups(seed, lenient_mean):
    rng = np.random.default_rng(seed)
    X = rng.permutation(PCA(30, svd_solver="full").fit_transform(load_digits().data))[:1000]
    point = rng.normal(size=30)
    X[:200] = 0.3 * X[:200] + 10 * point / np.linalg.norm(point)
    support = fit_covariance(X).support
    assert not support[:200].any() and support[200:].mean() > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_scattered_rows_go_from_a_table_of_groups(seed, lenient_mean):
    rng = np.random.default_rng(seed)
    X = rng.permutation(PCA(15, svd_solver="full").fit_transform(load_digits().data))[:1000]
    X[:100] += 5 * X.std(axis=0) * rng.normal(size=(100, 15))
    support = fit_covariance(X).support
    assert support[:100].sum() <= 2 and support[100:].mean() > 0.99


@pytest.mark.parametrize("fault", ["opposite", "wider", "point"])
def test_the_samples_cuts_reach_all_rows_of_a_long_table(fault, lenient_mean):
    X, root = correlated(30_000, 30, fault, 3000)
    X[-1] += 40 * root[:, 0]
    fit = fit_covariance(X)
    assert not fit.support[-1] and fit.support[3000:].mean() > 0.995
    assert error(fit.covariance, root) < 1.2 * error(np.cov(X[3000:-1].T), root)


@pytest.mark.parametrize("kind", ["cluster", "scattered"])
@pytest.mark.parametrize(("share", "least"), [(None, 0.85), (0.5, 0.97)])
def test_a_fifth_of_a_small_correlated_table_goes_at_twelve_deviations(kind, share, least):
    mixing, right = np.linalg.cholesky(0.1 * np.eye(4) + 0.9).T * [1e-2, 1, 30, 1e3], []
    for seed in range(60):
        Z, directions = gaussian(50, 4, seed), gaussian(10, 4, seed + 100)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        Z[:10] += 12 * (directions[0] if kind == "cluster" else directions)
        support = fit_covariance(Z @ mixing, support_fraction=share).support
        right.append(not support[:10].any() and support[10:].sum() >= (30 if share else 38))
    assert np.mean(right) >= least


@pytest.mark.parametrize(
    ("shape", "options"),
    [((400_000, 10), {}), ((40_000, 100), {"support_fraction": 0.5}), ((400, 10_000), {})],
)
def test_memory_stays_within_three_times_the_table(shape, options):
    X = gaussian(*shape)
    X[: len(X) // 10] *= 3
    tracemalloc.start()
    fit_covariance(X, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes


def test_the_raw_estimates_are_those_of_the_nearest_half():
    X = correlated(400, 5, "far", 40)[0]
    model = pickle.loads(pickle.dumps(RobustCovariance().fit(X)))
    raw = model.raw_support_
    assert raw.sum() == 203 and model.dist_[raw].max() < model.dist_[~raw].min()
    assert_allclose(model.raw_location_, X[raw].mean(axis=0))
    assert_allclose(model.raw_covariance_, np.cov(X[raw].T, ddof=0))


def test_a_small_table_with_masked_outliers():
    X = correlated(40, 4)[0]
    X[:12] = 0.3 * X[:12] + 40
    support = fit_covariance(X).support
    assert not support[:12].any() and support[12:].sum() >= 26


@pytest.mark.parametrize("shape", [(2, 5), (40, 100), (100, 60)])
def test_few_rows_are_shrunk(shape):
    X = gaussian(*shape) * np.geomspace(1, 100, shape[1])
    bad = shape[0] // 10
    X[:bad] *= 4
    fit = fit_covariance(X)
    assert fit.shrinkage > 0 and np.linalg.eigvalsh(fit.covariance)[0] > 0
    assert not fit.support[:bad].any() and fit.support[bad:].mean() > 0.9
    assert_allclose(fit.covariance @ fit.precision, np.eye(shape[1]), atol=1e-6)


def test_constant_repeated_and_binary_columns_and_duplicate_rows():
    X = np.tile(correlated(500, 4, "far", 50)[0], (2, 1))
    plain = fit_covariance(X)
    fit = fit_covariance(np.c_[X, np.full(1000, 0.1), X[:, 0], np.arange(1000) % 7 == 0])
    assert_allclose(fit.covariance[:4, :4], plain.covariance, rtol=0.05, atol=0.2)
    assert fit.covariance[6, 6] == pytest.approx(6 / 49, rel=0.1)
    assert fit.location[4] == 0.1 and np.linalg.eigvalsh(fit.covariance)[0] > 0
    same = fit_covariance(np.ones((10, 3)))
    assert same.support.all() and not same.distances.any()


def test_a_table_that_is_made_of_groups_keeps_them():
    X, y = load_digits(return_X_y=True)
    support = fit_covariance(X).support
    assert support.mean() > 0.8 and min(support[y == digit].mean() for digit in range(10)) > 0.5


@pytest.mark.parametrize(("d", "shift"), [(3, 12), (20, 6), (20, 50), (600, 50)])
def test_a_reference_keeps_the_tables_own_group_and_no_other(d, shift, lenient_mean):
    X, reference = gaussian(1000, d), gaussian(30, d, 1)
    X[:200, 0] += shift
    reference[:6, 0] += shift
    X[200:300, 1] += 2 * shift * np.resize([1, -1], 100)
    assert fit_covariance(X).support[:300].mean() < 0.05
    model = RobustCovariance(reference=reference).fit(X)
    assert model.support_[:200].mean() > 0.9 and model.support_[200:300].mean() < 0.05
    assert_allclose(model.location_, X[model.support_].mean(axis=0), atol=1e-9)


def test_units_threads_and_broken_rows_change_nothing():
    X = correlated(600, 5, "opposite", 100)[0]
    expected, units = fit_covariance(X, n_threads=1), np.geomspace(1e-40, 1e40, 5)
    assert_array_equal(fit_covariance(X, n_threads=3).covariance, expected.covariance)
    scaled = fit_covariance(X * units)
    assert_allclose(scaled.covariance / np.outer(units, units), expected.covariance, atol=0.5)
    broken = np.r_[X, [[np.nan] * 5, [1e308] * 5]]
    with pytest.warns(RuntimeWarning, match="1 of 602"):
        fit = fit_covariance(broken)
    assert_allclose(fit.covariance, expected.covariance, atol=0.5)
    assert np.isinf(fit.distances[-2:]).all()


def test_a_few_components_of_a_wide_table_need_no_square_matrix():
    axes = np.linalg.qr(gaussian(6000, 3, 1))[0].T
    X = gaussian(200, 6000) / 10 + gaussian(200, 2, 2) * [20, 10] @ axes[:2]
    X[:30] += 100 * np.sign(X[:30, :1]) * axes[2]
    tracemalloc.start()
    model = RobustCovariance(n_components=2).fit(X)
    model.score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 3
    assert (np.abs(model.components_ @ axes[:2].T).diagonal() > 0.98).all()
    assert_allclose(model.explained_variance_, [400, 100], rtol=0.3)


@pytest.mark.parametrize("d", [6, 80])
def test_with_every_row_kept_it_is_pca(d):
    X = correlated(400, d)[0]
    ours, theirs = RobustCovariance(n_components=3, support_fraction=1).fit(X), PCA(3).fit(X)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-4)
    assert_allclose(ours.covariance_, theirs.get_covariance() * 399 / 400, atol=1e-4)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    along = theirs.transform(X)
    assert_allclose(ours.inverse_transform(along), theirs.inverse_transform(along), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"n_components": 2}, {"assume_centered": True}], ids=str)
def test_distances_and_likelihood_follow_from_the_covariance(options):
    X = correlated(300, 4, "wider", 30)[0]
    model = pickle.loads(pickle.dumps(RobustCovariance(**options).fit(X)))
    theirs = MinCovDet(store_precision=False)
    theirs.location_, theirs.covariance_ = model.location_, model.covariance_
    assert_allclose(model.dist_, theirs.mahalanobis(X))
    assert_allclose(model.precision_, theirs.get_precision())
    density = stats.multivariate_normal(model.location_, model.covariance_)
    assert model.score(X) == pytest.approx(density.logpdf(X).mean())
    assert model.location_.any() != ("assume_centered" in options)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(correlated(100, 3)[0], columns=list("abc"))
    fit = fit_covariance(frame)
    assert_allclose(fit.mahalanobis(frame[list("bca")]), fit.distances)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([1, 2, 3], {}, "X must be 2-D"),
        ([[1, 2]], {}, "needs 2 finite rows"),
        (gaussian(200, 10) + 1e6 * np.tile(np.eye(10), (20, 1)), {}, "hold a wild cell"),
        (gaussian(20, 2) * 1e200, {}, "too large or too small"),
        (gaussian(20, 2), {"n_components": 3}, "n_components must be at most 2"),
        (gaussian(20, 2), {"support_fraction": 0.2}, "support_fraction must lie"),
        (gaussian(20, 2), {"assume_centered": "no"}, "assume_centered must be"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_covariance(X, **options)


def test_the_example_draws_a_narrower_ellipse(tmp_path, monkeypatch, capsys):
    script = str(Path(__file__).parents[1] / "examples" / "plot_covariance.py")
    monkeypatch.setattr("sys.argv", [script, str(tmp_path / "ellipse.png")])
    runpy.run_path(script, run_name="__main__")
    plain, robust = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert robust > plain and (tmp_path / "ellipse.png").exists()
