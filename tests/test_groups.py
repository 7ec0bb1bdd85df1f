"""`by=` and pandas group-bys: each group gets what a call of its own would give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import fit_mean, robust_mean


@pytest.fixture
def table():
    """Rows, their labels, and which rows are bad. One group is large enough for threads."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([40, 7, 19, 3, 88], [9000, 300, 120, 60, 1]))
    X = rng.normal(size=(len(labels), 4)) + labels[:, None]
    bad = (rng.random(len(X)) < 0.08) & (labels != 88)
    X[bad] += 500
    return X, labels, bad


def one_by_one(X, labels, weights=None, **options):
    masks = [labels == label for label in np.unique(labels)]
    own = [None if weights is None else weights[mask] for mask in masks]
    return [fit_mean(X[m], sample_weight=w, **options) for m, w in zip(masks, own, strict=True)]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("options", [{}, {"cells": True}, {"eps": 0.2, "method": "que"}], ids=str)
def test_each_group_is_fitted_as_if_alone(table, dtype, options):
    X, labels = table[0].astype(dtype), table[1]
    expected = np.stack([fit.mean for fit in one_by_one(X, labels, **options)])
    found = robust_mean(X, by=labels, n_threads=1, **options)
    assert_allclose(found, expected, rtol=1e-6, strict=True)
    assert_array_equal(robust_mean(X, by=labels, n_threads=3, **options), found)


def test_the_fit_speaks_of_the_whole_table(table):
    X, labels, bad = table
    weights = 1.0 + np.arange(len(X)) % 3 + (labels == 7)
    fit, alone = fit_mean(X, by=labels, sample_weight=weights), one_by_one(X, labels, weights)
    assert_allclose(fit.mean, [each.mean for each in alone])
    assert_array_equal(fit.outliers, bad)
    assert_array_equal(np.unique(labels)[fit.groups], labels)
    assert_array_equal(np.sort(np.concatenate([s.rows for s in fit.steps])), np.flatnonzero(bad))
    assert sum(s.weight for s in fit.steps) == pytest.approx(weights[bad].sum() / weights.mean())
    for sigma in None, 1.5:
        assert fit.error_bound(0.1, sigma) >= max(each.error_bound(0.1, sigma) for each in alone)
    assert fit.scores[bad].min() > fit.scores[~bad].max()
    assert "5 groups" in repr(pickle.loads(pickle.dumps(fit)))
    with pytest.raises(ValueError, match="score does not work with by"):
        fit.score(X)


def test_left_out_cells_are_placed_in_the_whole_table(table):
    X, labels, bad = table
    X, labels = X[~bad & (labels != 88)], labels[~bad & (labels != 88)]
    X[::7, 1], X[::90, 3] = np.nan, 1e6
    assert_array_equal(fit_mean(X, by=labels, cells=True).cells, ~(X < 1e6))


GROUPINGS = {
    "one key": lambda df: df.drop(columns=["size", "kind"]).groupby("city"),
    "two keys, as they come": lambda df: df.groupby(["city", "size"], sort=False)[["y", "x"]],
    "keys as columns": lambda df: df.drop(columns="kind").groupby(["city", "size"], as_index=False),
    "null key kept": lambda df: df.groupby("city", dropna=False)[["x"]],
    "unused category": lambda df: df.groupby("kind", observed=False)[["x", "y"]],
    "unused pairs": lambda df: df.groupby(["kind", "size"], observed=False, sort=False)[["x"]],
    "two categories, as they come": lambda df: df.astype({"size": "category"}).groupby(
        ["kind", "size"], observed=False, sort=False
    )[["x", "y"]],
    "two categories and nulls": lambda df: df.astype({"city": "category"}).groupby(
        ["city", "kind"], observed=False, sort=False, dropna=False
    )[["x", "y"]],
    "series": lambda df: df.groupby("city")["x"],
    "series, keys as columns": lambda df: df.groupby("city", as_index=False)["x"],
    "level": lambda df: df.set_index("size")[["x", "y"]].groupby(level=0),
    "days": lambda df: (
        df[["x"]].set_index(pd.to_datetime(df["y"] % 3 * 2, unit="D")).groupby(pd.Grouper(freq="D"))
    ),
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_groupby_gives_what_its_mean_gives(grouping):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=90),
            "city": rng.choice(np.array(["Oslo", "Lima", None, "Pune"], object), 90),
            "y": rng.integers(0, 50, 90),
            "size": rng.choice([3, 1], 90),
            "kind": pd.Categorical(rng.choice(["b", "a"], 90), ["c", "b", "z", "a"]),
        },
        index=rng.integers(0, 30, 90),
    )
    grouped = GROUPINGS[grouping](frame)
    found, expected = robust_mean(grouped, eps=0, method="filter"), grouped.mean()
    same = pd.testing.assert_frame_equal if expected.ndim == 2 else pd.testing.assert_series_equal
    same(found, expected)


def test_labels_of_any_kind_and_rows_of_any_form(table):
    X, labels, _ = table
    expected, names = robust_mean(X, by=labels), [f"g{label:02}" for label in labels]
    for by in names, pl.Series(names), pd.Categorical(names), labels.astype("M8[D]"):
        assert_array_equal(robust_mean(X, by=by), expected)
    assert_allclose(robust_mean(pl.DataFrame(X), by=labels), expected)
    assert_allclose(robust_mean(scipy.sparse.coo_array(X), by=labels), expected)
    assert_allclose(robust_mean(X.T.reshape(2, 2, -1), -1, by=labels), expected.reshape(5, 2, 2))
    found = robust_mean(pd.DataFrame(X, columns=list("abcd")), by=pd.Series(labels, name="id"))
    index = pd.Index(np.unique(labels), name="id")
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, index, list("abcd")))


@pytest.mark.parametrize(
    "by",
    [[1, 1, np.nan], ["a", "a", None], pd.array([1, 1, None]), np.ma.masked_equal([1, 1, 2], 2)],
)
def test_a_row_with_a_null_label_is_left_out(by):
    with pytest.warns(RuntimeWarning, match="1 of 3 rows.*null"):
        assert robust_mean([1, 3, 50], by=by).tolist() == [2]


def test_a_group_that_cannot_be_averaged_is_nan():
    X, by = [1, 3, np.nan, np.nan, 5, 7], list("aabbbc")
    with pytest.warns(RuntimeWarning) as caught:
        found = robust_mean(X, by=by, sample_weight=[1, 1, 1, 1, 1, 0])
    assert_array_equal(found, [2, np.nan, np.nan])
    assert "2 of 3 groups (first in b)" in str(caught[-1].message)
    with pytest.raises(ValueError, match="nan_policy"):
        robust_mean(X, by=by, nan_policy="raise")


@pytest.mark.parametrize(
    ("by", "error", "cause"),
    [
        ([1, 2], ValueError, "by must have one entry for each row"),
        ("city", TypeError, "no frame with a column 'city'"),
        (np.array([1, "a", 2], object), TypeError, "by must hold labels of one kind"),
        ([None] * 3, ValueError, "by holds no label"),
    ],
)
def test_bad_labels_are_refused_by_name(by, error, cause):
    with pytest.raises(error, match=cause):
        robust_mean(np.eye(3), by=by)


@pytest.mark.parametrize("name", ["by", "sample_weight"])
def test_a_series_in_another_order_than_the_rows_is_refused(name):
    frame = pd.DataFrame({"v": [1.0, 2, 3, 4, 5, 6], "k": [1, 1, 1, 2, 2, 2]})
    turned = frame[["v"]].iloc[::-1]
    with pytest.raises(ValueError, match=f"{name} and the rows of X differ in their labels"):
        robust_mean(turned, **{name: frame.k})
    found = robust_mean(turned, **{name: frame.k.reindex(turned.index)})
    assert_allclose(np.ravel(found), [2, 5] if name == "by" else [4])


def test_a_nan_among_listed_words_is_no_label():
    with pytest.warns(RuntimeWarning, match="left out 2 of 4 rows"):
        assert robust_mean([1.0, 7, 3, 9], by=["a", np.nan] * 2).tolist() == [2]


def test_a_resampler_and_a_window_are_told_the_way():
    frame = pd.DataFrame({"v": [1.0, 2]}, pd.date_range("2020", periods=2))
    with pytest.raises(TypeError, match="Grouper"):
        robust_mean(frame.resample("D"))
    with pytest.raises(TypeError, match="moving window"):
        robust_mean(frame.rolling(2))
