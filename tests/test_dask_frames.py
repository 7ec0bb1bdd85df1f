"""Dask frames and Dask's groups give what pandas gives, while their rows stay on the workers."""

import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import coordinate_median, fit_mean, robust_mean

# Older releases of Dask cannot import today's pandas.
dask = pytest.importorskip("dask", minversion="2025.1")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

RNG = np.random.default_rng(0)
LABELS = RNG.permutation(np.repeat([4, 7, 1, 9], [500, 150, 120, 30]))
CELLS = RNG.normal(size=(800, 3)) + LABELS[:, None]
CELLS[:40] += 300
FRAME = pd.DataFrame(CELLS, columns=list("abc"))


@pytest.fixture(autouse=True)
def received():
    """The size of all that each computation brings to the client."""
    sizes = []

    def get(*args, **options):
        results = dask.get(*args, **options)
        sizes.append(dask.sizeof.sizeof(results))
        return results

    with dask.config.set({"scheduler": get, "dataframe.convert-string": False}):
        yield sizes


def test_a_frame_gives_the_named_fit_that_pandas_gives():
    frame = FRAME.assign(a=FRAME.a.round().astype("Int64"))
    lazy = dd.from_pandas(frame, 4)
    fit, expected = fit_mean(lazy, reference=lazy.loc[700:]), fit_mean(frame, reference=frame[700:])
    pd.testing.assert_series_equal(fit.mean, expected.mean, atol=1e-4)
    assert_allclose(fit.score(lazy[["c", "a", "b"]]), fit.score(frame), atol=1e-3)
    assert robust_mean(lazy.b) == pytest.approx(robust_mean(frame.b))


def test_a_bad_frame_is_refused_by_name():
    lazy = dd.from_pandas(FRAME, 4)
    with pytest.raises(TypeError, match=r"text.*'note'"):
        robust_mean(lazy.assign(note="x"))
    with pytest.raises(ValueError, match="empty"):
        robust_mean(lazy[lazy.a > 1e9])
    with pytest.raises(TypeError, match="Dask"):
        coordinate_median(lazy)


@pytest.mark.parametrize("by", [None, "key"])
def test_the_rows_stay_on_the_workers(received, by):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 40))).rename(columns=str)
    lazy = dd.from_pandas(frame.assign(key=np.arange(len(frame)) % 6), 3)
    found = robust_mean(lazy if by is None else lazy.groupby(by), eps=0.1, method="filter")
    assert np.abs(np.asarray(found)[..., :40]).max() < 0.1
    assert 0 < sum(received) < frame.to_numpy().nbytes / 4


def test_so_do_those_of_a_dask_array_inside_xarray(received):
    cells = np.random.default_rng(0).normal(size=(60_000, 40))
    found = robust_mean(xarray.DataArray(da.from_array(cells, 20_000)), eps=0.1, method="filter")
    assert_allclose(found, robust_mean(cells, eps=0.1, method="filter"), atol=1e-4)
    assert 0 < sum(received) < cells.nbytes / 4


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task_cells", [1 << 23, 1], ids=["in tasks", "one streamed"])
def test_by_gives_the_fit_that_it_gives_in_memory(monkeypatch, task_cells, weighted):
    monkeypatch.setattr("robustcore._mean.on_workers._TASK_CELLS", task_cells)
    X, labels = CELLS.copy(), np.where(np.arange(800) % 50 == 49, np.nan, LABELS)
    X[100, 0] = np.nan
    weights = (1.0 + np.arange(800) % 3 + (LABELS == 7)) * (LABELS != 9) if weighted else None
    with pytest.warns(RuntimeWarning):
        expected = fit_mean(X, by=labels, sample_weight=weights)
    with pytest.warns(RuntimeWarning):
        fit = fit_mean(da.from_array(X, (200, 2)), by=da.from_array(labels), sample_weight=weights)
    assert_allclose(fit.mean, expected.mean, atol=1e-4)
    assert_allclose(fit.weights, expected.weights, atol=1e-3)
    assert_allclose(fit.scores, expected.scores, rtol=1e-2, atol=1e-2)
    assert fit.error_bound(0.1) == pytest.approx(expected.error_bound(0.1), rel=1e-2)
    steps = [sorted(each.steps, key=lambda step: step.rows[0]) for each in (fit, expected)]
    for step, wanted in zip(*steps, strict=True):
        assert_array_equal(step.rows, wanted.rows)
        assert step.weight == pytest.approx(wanted.weight)


GROUPINGS = {
    "a name": lambda df: df.drop(columns="kind").groupby("key"),
    "two keys and a choice": lambda df: df.groupby(["kind", "key"])[["c", "a"]],
    "a series": lambda df: df.groupby("key")["b"],
    "of a series": lambda df: df.a.groupby(df.key),
    "an expression": lambda df: df.groupby(df.key > 5)[["a", "b"]],
    "the index": lambda df: df[["a"]].groupby("row"),
    "null keys kept": lambda df: df.groupby("kind", dropna=False)[["a"]],
}


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_a_groupby_gives_what_that_of_pandas_gives(grouping):
    frame = FRAME.assign(key=LABELS, kind=np.resize([2, 1, np.nan], 800))
    frame.index = pd.Index(np.arange(800) // 100, name="row")
    found = robust_mean(GROUPINGS[grouping](dd.from_pandas(frame, 3)))
    expected = robust_mean(GROUPINGS[grouping](frame))
    same = pd.testing.assert_frame_equal if expected.ndim == 2 else pd.testing.assert_series_equal
    same(found, expected)


def test_embeddings_survive_empty_and_null_partitions():
    frame = pd.DataFrame({"key": LABELS, "emb": [None] * 100 + list(CELLS[100:])})
    lazy = dd.from_pandas(frame.assign(part=np.arange(800) // 100), 8)
    lazy = lazy[lazy.part != 3].drop(columns="part")
    with pytest.warns(RuntimeWarning, match="100 of 700 rows"):
        found = robust_mean(lazy, by="key")
    kept = np.r_[100:300, 400:800]
    assert_allclose(np.stack(found["emb"]), robust_mean(CELLS[kept], by=LABELS[kept]))
