"""Labels of every library give the same groups, in that library's order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from robustcore import fit_mean, robust_mean
from robustcore.poisoning import flip_labels

V = np.repeat([1.0, 2, 3], 20)
LEVELS = ["lo", "mid", "hi"]


def repeated(*labels):
    return [label for label in labels for _ in range(20)]


def in_chunks(*labels):
    return pa.chunked_array([pa.array([x] * 20, pa.string()).dictionary_encode() for x in labels])


ORDERED = {
    "Polars enum": pl.Series(repeated(*LEVELS), dtype=pl.Enum(LEVELS)),
    "pandas category": pd.Categorical(repeated(*LEVELS), LEVELS),
    "ordered Arrow dictionary": pa.array(pd.Categorical(repeated(*LEVELS), LEVELS, ordered=True)),
    "Arrow dictionaries": in_chunks("a", "b", "c"),
    "Polars category": pl.Series(repeated("a", "b", "c"), dtype=pl.Categorical),
    "Polars text": pl.Series(repeated("B", "a", "é")),
    "Arrow text": pa.chunked_array([repeated("B", "a"), repeated("é")]),
    "NumPy text": np.array(repeated("B", "a", "é")),
    "NumPy bytes": np.array(repeated(b"", b"a", b"ab")),
    "Polars dates": pl.Series(repeated(1, 2, 3)).cast(pl.Date),
    "small integers far apart": np.repeat(np.array([-100, 0, 100], "i1"), 20),
    "unsigned past the signed range": np.repeat(np.uint64(2**63) + np.arange(3, dtype="u8"), 20),
    "numbers of two types": repeated(1, 2.5, 3),
}
LAST_IS_NULL = {
    "Arrow dictionaries": in_chunks("a", "b", None),
    "Arrow large integers": pa.array(repeated(2**60, 2**60 + 1, None)),
    "Arrow NaN": pa.array(repeated(1.0, 2.0, np.nan)),
    "Polars large integers": pl.Series(repeated(2**60, 2**60 + 1, None)),
    "Polars NaN": pl.Series(repeated(1.0, 2.0, np.nan)),
    "Polars text": pl.Series(repeated("", "b", None)),
    "Arrow text": pa.array(repeated("", "b", None)),
    "Polars zero": pl.Series(repeated(0, 1, None)),
    "Polars flags": pl.Series(repeated(False, True, None)),
    "listed large integers": repeated(2**60, 2**60 + 1, np.nan),
    "listed NA": repeated("a", "b", pd.NA),
    "pandas text": pd.array(repeated("a", "b", pd.NA)),
    "pandas large integers": pd.array(repeated(2**60, 2**60 + 1, pd.NA)),
    "objects": np.array(repeated(1, 2, pd.NA), object),
    "dates": np.array(repeated("2020", "2021", "NaT"), "M8[D]"),
    "astropy": Masked(V.astype(int), V == 3),
}
if hasattr(np.dtypes, "StringDType"):
    for null in None, np.nan:
        text = np.array(repeated("a", "b", null), np.dtypes.StringDType(na_object=null))
        LAST_IS_NULL[f"NumPy text with {null}"] = text


@pytest.mark.parametrize("kind", ORDERED)
def test_groups_come_in_the_order_of_their_labels(kind):
    assert robust_mean(V, by=ORDERED[kind]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", LAST_IS_NULL)
def test_a_null_label_is_no_group_and_merges_none(kind):
    with pytest.warns(RuntimeWarning, match="left out 20 of 60 rows"):
        assert robust_mean(V, by=LAST_IS_NULL[kind]).tolist() == [1, 2]


@pytest.mark.parametrize("kind", LAST_IS_NULL)
def test_a_null_class_is_refused(kind):
    with pytest.raises(ValueError, match="missing label"):
        flip_labels(V[:, None], LAST_IS_NULL[kind], eps=0.1)


def test_a_number_and_its_spelling_are_not_one_label():
    with pytest.raises(TypeError, match="labels of one kind"):
        robust_mean(V, by=repeated(1, "1", 2))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_of_column_names_is_not_taken_for_labels(frame):
    with pytest.raises(TypeError, match="pass a group-by"):
        robust_mean(frame({"k": V, "j": V, "x": V}), by=["k", "j"])
    assert len(robust_mean(frame({"k": [1, 2], "j": [3, 4]}), by=["k", "j"])) == 2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-6, 6), min_size=1, max_size=30), st.sampled_from([1, 2**58]))
def test_integers_and_words_are_numbered_as_np_unique_numbers_them(small, step):
    labels = np.array(small) * step
    expected = np.unique(labels, return_inverse=True)[1]
    words = [chr(ord("m") + k) for k in small]
    forms = np.array, pl.Series, pa.array, lambda keys: np.array(keys, object)
    for by in (form(keys) for form in forms for keys in (labels, words)):
        assert_array_equal(fit_mean(np.ones(len(labels)), by=by).groups, expected)
