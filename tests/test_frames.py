"""pandas, Polars and Arrow are read alike, and results go back under their names."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

from robustcore import coordinate_median, fit_mean, robust_mean

PLAIN = {"eps": 0, "method": "filter"}
RNG = np.random.default_rng(0)
CELLS = RNG.normal([0, 10, 100], 1, (90, 3))
CELLS[:6] += 500
COLUMNS = dict(zip("abc", CELLS.T, strict=True))
KEYS = {"city": RNG.choice(["Oslo", "Lima", "Pune"], 90).tolist(), "size": np.arange(90) % 2}
LIBRARIES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}
FRAMES = LIBRARIES | {
    "lazy Polars": pl.LazyFrame,
    "Arrow batch": pa.record_batch,
    "Arrow reader": lambda columns: pa.table(columns).to_reader(),
    "Arrow dataset": lambda columns: pyarrow.dataset.dataset(pa.table(columns)),
}


def grouped(frame, *keys):
    return frame.groupby(list(keys)) if hasattr(frame, "groupby") else frame.group_by(list(keys))


def as_lists(result):
    if isinstance(result, pd.DataFrame):
        return result.reset_index().to_dict("list")
    return result.to_pydict() if isinstance(result, pa.Table) else result.to_dict(as_series=False)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_fit_knows_the_names_and_matches_other_frames_by_them(kind):
    frame, alone = FRAMES[kind], fit_mean(CELLS, reference=CELLS[-20:])
    shuffled = {"note": ["text"] * 20} | {name: COLUMNS[name][-20:] for name in "cab"}
    fit = fit_mean(frame(COLUMNS), reference=frame(shuffled))
    assert fit.column_names == ("a", "b", "c") and "MeanFit" in repr(fit)
    assert_allclose(np.ravel(fit.mean), alone.mean)
    assert_allclose(fit.score(frame(shuffled)), alone.score(CELLS[-20:]), atol=1e-3)
    with pytest.raises(ValueError, match=r"reference lacks.*'b'"):
        robust_mean(frame(COLUMNS), reference=frame({name: COLUMNS[name] for name in "ac"}))


@pytest.mark.parametrize("estimate", [robust_mean, coordinate_median])
@pytest.mark.parametrize(("kind", "gives"), [("lazy Polars", pl.DataFrame), ("Arrow", pa.Table)])
def test_a_lazy_frame_and_an_arrow_table_give_one_named_row(estimate, kind, gives):
    found = estimate(FRAMES[kind](COLUMNS))
    assert type(found) is gives and list(as_lists(found)) == ["a", "b", "c"]
    assert_allclose(np.asarray(found), [estimate(CELLS)], strict=True)


def test_an_eager_polars_frame_still_gives_an_array():
    for by in None, pl.Series(KEYS["city"]):
        found = robust_mean(pl.DataFrame(COLUMNS), by=by)
        assert type(found) is np.ndarray
        assert_allclose(found, robust_mean(CELLS, by=by))


def test_a_query_runs_once():
    runs = []
    query = pl.LazyFrame(COLUMNS).map_batches(lambda frame: runs.append(1) or frame)
    assert len(fit_mean(query).scores) == 90 and runs == [1]


@pytest.mark.parametrize("kind", LIBRARIES)
def test_nulls_flags_and_decimals_are_numbers(kind):
    columns = {
        "n": [1, None, 5],
        "flag": [True, False, None],
        "price": [None, *[Decimal("1.5")] * 2],
    }
    found = robust_mean(LIBRARIES[kind](columns), cells=True, **PLAIN)
    assert_allclose(np.ravel(found), [3, 0.5, 1.5])


@pytest.mark.parametrize("kind", LIBRARIES)
def test_columns_that_are_not_numbers_are_named(kind):
    columns = {"x": [1.0], "code": ["7"], "day": np.zeros(1, "M8[ms]"), "pair": [{"a": 1}]}
    with pytest.raises(TypeError, match=r"\['code', 'day', 'pair'\]"):
        robust_mean(LIBRARIES[kind](columns))


def test_nulls_in_an_arrow_dictionary_of_numbers_are_holes():
    chunks = [pa.array(cells, pa.float64()).dictionary_encode() for cells in ([1, 3], [None])]
    with pytest.warns(RuntimeWarning, match="1 of 3 rows"):
        assert robust_mean(pa.chunked_array(chunks)) == 2


def test_pandas_may_repeat_a_name():
    frame = pd.DataFrame([[1, 2.0], [3, 4.0]]).astype({0: "Int64"}).set_axis(["x", "x"], axis=1)
    pd.testing.assert_series_equal(robust_mean(frame), pd.Series([2.0, 3.0], ["x", "x"]))


@pytest.mark.parametrize("kind", [*LIBRARIES, "lazy Polars"])
def test_a_groupby_and_a_columns_name_give_the_keys_and_the_means(kind):
    frame = FRAMES[kind]({"city": KEYS["city"], **COLUMNS})
    expected = robust_mean(CELLS, by=KEYS["city"])
    for found in robust_mean(grouped(frame, "city")), robust_mean(frame, by="city"):
        found = as_lists(found)
        assert list(found) == ["city", "a", "b", "c"] and found["city"] == ["Lima", "Oslo", "Pune"]
        assert_allclose(np.transpose([found[name] for name in "abc"]), expected)
    with pytest.raises(ValueError, match=r"by must name one column.*'town'"):
        robust_mean(frame, by="town")


@pytest.mark.parametrize("labels", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("kind", ["pandas", "Arrow", "lazy Polars"])
def test_labels_of_one_library_label_the_result_of_another(kind, labels):
    keys, *_ = as_lists(robust_mean(FRAMES[kind](COLUMNS), by=labels(KEYS["city"]))).values()
    assert keys == ["Lima", "Oslo", "Pune"]


@pytest.mark.parametrize("kind", LIBRARIES)
def test_the_fit_of_a_groupby_speaks_of_the_frames_rows(kind):
    fit = fit_mean(grouped(LIBRARIES[kind](KEYS | COLUMNS), "city", "size"))
    assert_array_equal(np.flatnonzero(fit.outliers)[:6], np.arange(6))
    means = as_lists(fit.mean)
    for key, labels in KEYS.items():
        assert_array_equal(np.array(means[key])[fit.groups], labels)


POLARS = {
    "null keys": lambda df: df.group_by("city", "size"),
    "as they come": lambda df: df.group_by(["city", "size"], maintain_order=True),
    "expressions": lambda df: df.group_by("city", pl.col("size") > 0, big=pl.col("a") > 0),
    "enum": lambda df: df.cast({"city": pl.Enum(["Pune", "Oslo", "Lima"])}).group_by("city"),
    "lazy": lambda df: df.lazy().group_by("city", big=pl.col("a") > 0),
    "having": lambda df: df.group_by("city").having(pl.len() > 20),
    "windows": lambda df: (
        df.drop("city").with_row_index("t").cast({"t": pl.Int64})
    ).group_by_dynamic("t", every="10i", period="25i"),
}


@pytest.mark.parametrize("grouping", POLARS)
def test_a_polars_groupby_gives_what_its_mean_gives(grouping):
    frame = pl.DataFrame(KEYS | COLUMNS | {"city": [None] * 5 + KEYS["city"][5:]})
    groups = POLARS[grouping](frame)
    expected = groups.agg(pl.all().mean()).lazy().collect()
    in_order = grouping in ("as they come", "windows")
    assert_frame_equal(robust_mean(groups, **PLAIN), expected, check_row_order=in_order)


def test_an_arrow_groupby_gives_what_its_mean_gives():
    city = pa.array([None] * 5 + KEYS["city"][5:]).dictionary_encode()
    groups = pa.table({"city": city, "size": KEYS["size"], "a": COLUMNS["a"]})
    groups = groups.group_by(["city", "size"])
    expected = pl.from_arrow(groups.aggregate([("a", "mean")])).rename({"a_mean": "a"})
    assert_frame_equal(pl.from_arrow(robust_mean(groups, **PLAIN)), expected, check_row_order=False)


def test_a_lazy_groupby_refuses_what_needs_the_rows_places():
    groups = pl.LazyFrame({"size": KEYS["size"], **COLUMNS}).group_by("size")
    with pytest.raises(ValueError, match=r"fit_mean does not work with a lazy.*collected"):
        fit_mean(groups)
    with pytest.raises(ValueError, match="sample_weight does not work with a lazy"):
        robust_mean(groups, sample_weight=np.arange(90))


VECTORS = {
    "pandas": lambda columns: pd.DataFrame(columns),
    "Polars lists": lambda columns: pl.from_arrow(pa.table(columns)),
    "Polars arrays": lambda columns: VECTORS["Polars lists"](columns).cast(
        {"emb": pl.Array(pl.Float64, 2)}
    ),
    "lazy Polars": lambda columns: VECTORS["Polars lists"](columns).lazy(),
    "Arrow": pa.table,
}


@pytest.mark.parametrize("kind", VECTORS)
def test_a_column_of_embeddings_is_averaged_by_groups_and_comes_back_as_one(kind):
    vectors = [*CELLS[:-1, 1:], None]
    frame = VECTORS[kind]({"city": KEYS["city"], "a": CELLS[:, 0], "emb": vectors})
    with pytest.warns(RuntimeWarning, match="1 of 90 rows"):
        found = robust_mean(grouped(frame, "city"))
    means = as_lists(found)
    expected = robust_mean(CELLS[:-1], by=KEYS["city"][:-1])
    assert_allclose(np.c_[means["a"], np.stack(means["emb"])], expected)
    if "Polars" in kind:
        assert found.schema == frame.collect_schema()


def test_a_series_of_embeddings_keeps_its_precision():
    rows = CELLS.astype("f4")
    frame = pd.DataFrame({"city": KEYS["city"], "emb": list(rows)})
    found = robust_mean(frame.groupby("city")["emb"])
    assert found.name == "emb" and list(found.index) == ["Lima", "Oslo", "Pune"]
    assert_allclose(np.stack(found), robust_mean(rows, by=KEYS["city"]), strict=True)
    assert_allclose(robust_mean(frame["emb"]), robust_mean(rows), strict=True)


def test_the_cells_of_a_vector_have_names_and_must_agree_in_number():
    frame = pd.DataFrame({"a": CELLS[:, 0], "emb": list(CELLS[:, 1:])})
    fit = fit_mean(frame)
    assert fit.column_names == tuple(fit.mean.index) == ("a", "emb[0]", "emb[1]")
    assert_array_equal(fit.score(frame[["emb", "a"]]), fit.score(CELLS))
    with pytest.raises(ValueError, match="column 'emb' of X is ragged"):
        robust_mean(pl.DataFrame({"emb": [[1.0], [1.0, 2.0]]}))


def test_a_list_of_series_is_averaged_by_label():
    rows = [pd.Series(row, list("abc")).sample(3, random_state=k) for k, row in enumerate(CELLS)]
    fit, order = fit_mean(rows), ["abc".index(name) for name in rows[0].index]
    assert fit.column_names == tuple(rows[0].index)
    assert_allclose(fit.mean, robust_mean(CELLS[:, order]))
    assert_allclose(fit_mean(pd.DataFrame(COLUMNS)).score(rows), fit_mean(CELLS).score(CELLS), 1e-3)
    with pytest.raises(ValueError, match=r"row 1 of X has the labels \['a', 'z'\]"):
        robust_mean([pd.Series({"a": 1, "b": 2}), pd.Series({"a": 1, "z": 2})])


def test_a_list_of_frames_is_averaged_by_label_and_pieces_of_a_series_by_position():
    first = pd.DataFrame([[1.0, 2], [3, 4]], ["p", "q"], ["a", "b"])
    assert_array_equal(robust_mean([first, first.iloc[::-1, ::-1]]), first)
    polars = pl.DataFrame(first.to_dict("list"))
    assert_array_equal(robust_mean([polars, polars.select("b", "a")]), first)
    long = pd.Series([1.0, 2, 3, 4])
    assert robust_mean([long[:2], long[2:]]).tolist() == [2, 3]
