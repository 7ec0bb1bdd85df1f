import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from robustcore import fit_mean
from robustcore.sklearn import FitOnInliers

TRUTH = np.array([1.0, -2.0, 0.5, 3.0])


def linear(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(TRUTH)))
    return X, X @ TRUTH + rng.normal(size=n) / 4


def with_leverage(n=600, seed=0):
    X, y = linear(n, seed)
    X[: n // 10, 1] += 8
    return X, y, np.arange(n) < n // 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "inner",
    [Ridge(), LogisticRegression(), DecisionTreeClassifier(random_state=0), StandardScaler()],
    ids=repr,
)
def test_scikit_learns_own_checks(inner):
    differs = {
        f"check_sample_weight_equivalence_on_{kind}_data": "copies of a row are evidence of a fault"
        for kind in ("dense", "sparse")
    }
    estimator_checks.check_estimator(FitOnInliers(inner), expected_failed_checks=differs)
    estimator_checks.check_dataframe_column_names_consistency("FitOnInliers", FitOnInliers(inner))


@pytest.mark.parametrize("seed", range(5))
def test_bad_leverage_points_leave_the_clean_rows_fit(seed):
    X, y, bad = with_leverage(seed=seed)
    model = FitOnInliers(LinearRegression()).fit(X, y)
    assert not model.support_[bad].any()
    assert_allclose(model.coef_, LinearRegression().fit(X[~bad], y[~bad]).coef_, atol=0.02)
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize("seed", range(5))
def test_a_target_that_is_wrong_only_for_its_features_goes(seed):
    X, y = linear(seed=seed)
    bad = np.flatnonzero(y < 0)[:60]
    y[bad] += 4
    assert y[bad].max() < y.max()
    assert not FitOnInliers(Ridge()).fit(X, y).support_[bad].any()


@pytest.mark.parametrize("seed", range(5))
def test_typos_in_a_skewed_feature_go_though_no_gap_parts_them(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.6, 5000)
    y = x * rng.lognormal(0, 0.05, 5000)
    x[:25] += np.geomspace(3, 60, 25)
    model = FitOnInliers(LinearRegression()).fit(x[:, None], y)
    assert not model.support_[:25].any() and model.support_[25:].mean() > 0.995
    assert model.coef_ == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_long_tail_of_a_target_is_left_to_the_mean(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 3))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=3000))
    assert_array_equal(FitOnInliers(Ridge()).fit(X, y).support_, ~fit_mean(np.c_[X, y]).outliers)


def test_each_class_is_judged_apart():
    X = np.random.default_rng(0).normal(size=(600, 5))
    y = np.repeat(["common", "rare", "single"], [540, 59, 1])
    X[540:] += 20
    X[:30] += 20
    support = FitOnInliers(LogisticRegression()).fit(X, y).support_
    assert not support[:30].any() and support[30:].mean() > 0.95 and support[-1]


@pytest.mark.parametrize("library", [pd, pl])
def test_the_estimator_gets_text_columns_and_missing_cells_as_they_came(library):
    X, y, bad = with_leverage()
    X[100:140, 0], X[100, 2] = np.nan, -9999
    frame = library.DataFrame({**dict(zip("abcd", X.T, strict=True)), "shop": ["n", "s"] * 300})
    columns = make_column_transformer((OneHotEncoder(), ["shop"]), (SimpleImputer(), list("abcd")))
    model = FitOnInliers(make_pipeline(columns, Ridge())).fit(frame, y)
    assert not model.support_[bad].any() and not model.support_[100]
    assert model.support_[101:140].all()
    assert_allclose(model.estimator_[-1].coef_[2:], TRUTH, atol=0.1)
    assert list(model.feature_names_in_) == [*"abcd", "shop"]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))


def test_weights_follow_their_rows_and_rows_of_no_weight_are_absent():
    X, y, _ = with_leverage()
    weights = 1.0 + np.arange(600) % 3
    model = FitOnInliers(Ridge()).fit(X, y, sample_weight=weights)
    kept = model.support_
    assert_allclose(model.coef_, Ridge().fit(X[kept], y[kept], weights[kept]).coef_)
    padded = FitOnInliers(Ridge()).fit(
        np.r_[X, X + 50, X + 50], np.tile(y, 3), sample_weight=np.r_[weights, np.zeros(1200)]
    )
    assert_array_equal(padded.support_, np.r_[kept, np.zeros(1200, bool)])


def test_sparse_rows():
    X, y = linear()
    X = X.clip(0)
    X[:30, 1] = 1e4
    assert not FitOnInliers(Ridge()).fit(sparse.coo_array(X), y).support_[:30].any()


def test_a_transformer_learns_from_the_kept_rows_and_transforms_all():
    frame = pd.DataFrame(with_leverage()[0] * [5, 1, 1, 1], columns=list("abcd"))
    frame.loc[:59, "b"] += 30
    pipeline = make_pipeline(FitOnInliers(PCA(1))).set_output(transform="pandas")
    along = pipeline.fit_transform(frame)
    assert list(along.columns) == ["pca0"] and len(along) == len(frame)
    assert abs(pipeline[0].estimator_.components_[0, 0]) > 0.99
    assert not hasattr(pipeline[0], "predict")


def test_a_grid_search_reaches_the_estimator():
    X, y, _ = with_leverage()
    grid = {"fitoninliers__estimator__alpha": [1e6, 1e-3]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), FitOnInliers(Ridge())),
        grid,
        scoring="neg_median_absolute_error",
    )
    assert search.fit(X, y).best_estimator_[-1].estimator_.alpha == 1e-3


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (FitOnInliers(Ridge(), support_fraction=0.1), np.eye(20), "support_fraction must lie"),
        (FitOnInliers(SVC(kernel="precomputed")), np.eye(20), "precomputed"),
        (FitOnInliers(Ridge()), pd.DataFrame({"a": ["x"] * 20}), "no column of numbers"),
        (FitOnInliers(Ridge()), np.eye(21), "inconsistent numbers of samples"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(20) % 2)
