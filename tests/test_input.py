"""Every estimator takes what `np.mean` takes, and refuses the rest by name."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import robustcore as rc

ESTIMATORS = {
    "auto": rc.robust_mean,
    "filter": functools.partial(rc.robust_mean, eps=0.2, method="filter"),
    "coordinate_median": rc.coordinate_median,
    "geometric_median": rc.geometric_median,
    "trimmed_mean": rc.trimmed_mean,
}
CELLS = np.random.default_rng(0).integers(0, 100, (40, 3)).astype(float)
# Told that nothing is corrupted, the filter is the plain mean.
plain_mean = functools.partial(rc.robust_mean, eps=0, method="filter")


@pytest.fixture(params=ESTIMATORS)
def estimate(request):
    return ESTIMATORS[request.param]


def packed_field(X):
    records = np.zeros(X.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "list of rows": list,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "misaligned": packed_field,
    "read-only": read_only,
    "masked": np.ma.masked_array,
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "objects": lambda X: X.astype(object),
    "longdouble": lambda X: X.astype(np.longdouble),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64"}),
    "sparse pandas columns": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float)),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_input_does_not_matter(estimate, form):
    X = FORMS[form](CELLS)
    assert_allclose(estimate(X), estimate(CELLS), rtol=1e-5)
    assert_array_equal(np.asarray(X, float), CELLS)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", ">f4", "f8"])
def test_the_dtype_is_that_of_np_mean(estimate, dtype):
    X = CELLS.astype(dtype)
    found = estimate(X)
    assert found.dtype == X.mean(axis=0).dtype.newbyteorder("=")
    assert_allclose(found, estimate(X.astype(float)), rtol=1e-3)


@pytest.mark.parametrize("axis", [0, 1, -1, np.int64(2), (0, 2), (2, 1), (0, 1, 2), (), None])
@pytest.mark.parametrize("order", "CF")
def test_axis_is_that_of_np_mean(axis, order):
    X = np.random.default_rng(1).normal(size=(5, 4, 3)).copy(order)
    expected = X.mean(axis=axis)
    for found in plain_mean(X, axis), rc.trimmed_mean(X, axis, eps=0):
        assert type(found) is type(expected)
        assert_allclose(found, expected, atol=1e-14, strict=True)
    assert_allclose(rc.coordinate_median(X, axis), X if str(axis) == "()" else np.median(X, axis))


@pytest.mark.parametrize("axis", [0, -1, (0, 2), None])
@pytest.mark.parametrize("order", "CF")
def test_keepdims_is_that_of_np_mean(axis, order):
    X = np.random.default_rng(1).normal(size=(5, 4, 3)).astype("f4", order)
    expected = X.mean(axis=axis, keepdims=True)
    assert_allclose(plain_mean(X, axis, keepdims=True), expected, atol=1e-6, strict=True)


def test_keepdims_keeps_a_frame_a_frame():
    frame = pd.DataFrame(CELLS, columns=list("abc"))
    pd.testing.assert_frame_equal(plain_mean(frame, keepdims=True), frame.mean().to_frame().T)
    pd.testing.assert_frame_equal(
        plain_mean(frame, 1, keepdims=True), frame.mean(axis=1).to_frame()
    )


def test_bfloat16_is_read_as_float32(estimate):
    X = (CELLS / 7).astype(pytest.importorskip("ml_dtypes").bfloat16)
    for form in X, np.asfortranarray(X), list(X), np.repeat(X, 2, axis=1)[:, ::2]:
        assert_allclose(estimate(form), estimate(X.astype("f4")), rtol=1e-6, strict=True)


def test_bfloat16_is_summed_in_higher_precision_and_in_place():
    X = np.random.default_rng(0).normal(3, 1, size=(40_000, 60))
    X = X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    X[5, 5] = np.nan
    tracemalloc.start()
    with pytest.warns(RuntimeWarning, match="1 of 40000"):
        found = plain_mean(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert_allclose(found, np.delete(X.astype(float), 5, axis=0).mean(axis=0), rtol=1e-6)
    assert rc.fit_mean(X[6:], eps=0).scores.shape == (39_994,)


def test_the_classical_estimators_refuse_sparse_rows():
    for estimate in rc.coordinate_median, rc.geometric_median, rc.trimmed_mean:
        with pytest.raises(TypeError, match="sparse"):
            estimate(scipy.sparse.csr_array(CELLS))


LABELS = np.arange(40) % 2
GROUPED = pd.DataFrame(CELLS).groupby(LABELS)


@pytest.mark.parametrize("options", [{"by": LABELS}, {"axis": 1}], ids=["by", "axis"])
def test_what_a_groupby_settles_is_refused_beside_it(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}.*group-by"):
        rc.robust_mean(GROUPED, **options)


def test_one_dimension_gives_a_scalar(estimate):
    for values in [2, 2, 2], pd.Series([2, 2, 2], dtype="Int64"), pl.Series([2, 2, 2]):
        found = estimate(values)
        assert type(found) is np.float64 and found == 2


def test_a_pandas_frame_gives_a_labelled_series(estimate):
    frame = pd.DataFrame(CELLS.astype("f4"), columns=list("abc"), index=range(100, 140))
    for axis, labels in (0, frame.columns), (-1, frame.index):
        expected = pd.Series(estimate(frame.to_numpy(), axis), labels)
        pd.testing.assert_series_equal(estimate(frame, axis), expected)


@pytest.mark.heavy
def test_tensors(estimate):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(CELLS, dtype=torch.float32, requires_grad=True)
    for X in tensor, tensor.bfloat16(), list(tensor):
        assert_allclose(estimate(X), estimate(CELLS.astype("f4")), strict=True)
    with pytest.raises(TypeError, match="sparse"):
        estimate(tensor.to_sparse())


def with_holes(X):
    mask = np.zeros(X.shape, bool)
    mask[[0, 1], [2, 0]] = True
    yield np.where(mask, np.nan, X)
    yield np.where(mask, -np.inf, X)
    yield np.where(mask, None, X).tolist()
    yield pd.DataFrame(X).astype("Int64").mask(mask).to_numpy(object)
    yield np.ma.masked_array(X.astype(int), mask)
    yield list(np.ma.masked_array(X, mask))
    yield pd.DataFrame(X).astype("Int64").mask(mask)
    yield pl.DataFrame(np.where(mask, np.nan, X)).fill_nan(None)


@pytest.mark.parametrize("X", list(with_holes(CELLS)), ids=lambda X: type(X).__name__)
def test_rows_with_holes_are_left_out_with_one_warning(estimate, X):
    with pytest.warns(RuntimeWarning, match="2 of 40 rows") as caught:
        found = estimate(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(found, estimate(CELLS[2:]), rtol=1e-5)
    with pytest.raises(ValueError, match=r"2 of 40 rows \(first in row 0\).*nan_policy"):
        estimate(X, nan_policy="raise")


def test_too_many_holes_name_the_columns(estimate):
    frame = pd.DataFrame(CELLS.copy(), columns=["age", "height", "income"])
    frame.loc[:19, "income"] = frame.loc[3, "age"] = np.nan
    with pytest.raises(ValueError, match=r"20 of 40 rows.*: 'income' \(20\), 'age' \(1\)$"):
        estimate(frame)
    with pytest.raises(ValueError, match=r": \(0, 0\) \(2\), .* and 4 more$"):
        estimate(np.full((2, 3, 4), np.inf))


@pytest.mark.parametrize(
    ("X", "error", "cause"),
    [
        ([], ValueError, "empty"),
        (np.empty((0, 3)), ValueError, "empty"),
        (np.empty((3, 0)), ValueError, "empty"),
        (pd.DataFrame(), ValueError, "empty"),
        ([[1, 2], [3]], ValueError, "ragged"),
        (np.array([np.ones(2), np.ones(3)], object), ValueError, "ragged"),
        (CELLS + 1j, TypeError, "complex"),
        (np.array([np.complex64(1j), 1], object), TypeError, "complex"),
        ([np.datetime64(1, "s"), 1.0], TypeError, "datetime"),
        ([["1", "2"]], TypeError, "text"),
        (np.array([[1, "2"]], object), TypeError, "text"),
        (pd.DataFrame({"x": [1], "city": ["7"]}), TypeError, "text.*'city'"),
        (pd.DataFrame({"x": [1], "day": pd.to_datetime([0])}), TypeError, "dates.*'day'"),
        (pl.DataFrame({"x": [1], "day": pl.Series([0], dtype=pl.Date)}), TypeError, "'day'"),
        (np.zeros(3, "M8[s]"), TypeError, "datetime"),
        ({"a": 1}, TypeError, "real numbers"),
        (None, TypeError, "None"),
        (3.0, ValueError, "axis 0 is out of bounds"),
    ],
)
def test_bad_input_is_refused_by_name(estimate, X, error, cause):
    with pytest.raises(error, match=cause):
        estimate(X)


@pytest.mark.parametrize(
    ("name", "error", "values"),
    [
        ("eps", ValueError, [-0.1, 0.5, np.nan]),
        ("eps", TypeError, ["0.1", True]),
        ("sigma", ValueError, [0, -1, np.inf, 10**400]),
        ("method", ValueError, ["median", None, "filter", "que"]),
        ("nan_policy", ValueError, ["propagate"]),
        ("seed", ValueError, [-1, 2**64]),
        ("seed", TypeError, [0.5, None]),
        ("n_threads", ValueError, [0]),
        ("cells", TypeError, ["no", None]),
        ("keepdims", TypeError, ["no"]),
        ("axis", ValueError, [2, -3, (0, -2)]),
        ("axis", TypeError, [0.0, "rows", True, np.arange(2)]),
    ],
)
def test_bad_arguments_are_refused_by_name(name, error, values):
    for value in values:
        with pytest.raises(error, match=name):
            rc.fit_mean(CELLS, **{name: value})


@pytest.mark.parametrize("shape", [(20_000, 60), (20_000, 6, 10)])
@pytest.mark.parametrize("order", "CF")
def test_contiguous_arrays_are_not_copied(order, shape):
    X = np.random.default_rng(2).normal(size=shape).copy(order)
    tracemalloc.start()
    found = plain_mean(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert_allclose(found, X.mean(axis=0), atol=1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("X", [CELLS, CELLS.T, CELLS[:, 0], CELLS[::-2, :1]])
def test_the_short_way_for_default_options_changes_nothing(X, dtype):
    X = X.astype(dtype, copy=False)
    short, long = rc.robust_mean(X), rc.robust_mean(X, n_threads=1)
    assert type(short) is type(long)
    assert_array_equal(short, long, strict=True)
