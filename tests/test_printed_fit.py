"""What a fit says of itself: in a terminal, in a notebook, and as a table."""

import copy
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from robustcore import fit_mean

pytestmark = pytest.mark.filterwarnings("ignore:left out")

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(RNG.uniform(1, 2, (300, 3)).round(2), columns=["a", "b", "c"])
FRAME = CLEAN.assign(b=CLEAN["b"].mask((CLEAN.index >= 100) & (CLEAN.index < 110), -98765))
BAD = FRAME["b"] < 0
SITES = np.repeat(["south", "north", "east"], 100)
SENTENCE = "is -98765, where the kept rows have 1 to 2"


def line_of(fit, name):
    lines = repr(fit).split("\n\n")[-1].splitlines()
    (line,) = (line.strip() for line in lines if line.startswith(f"  {name} "))
    return [float(word) for word in line.removeprefix(name).split()]


@pytest.mark.parametrize(
    ("X", "axis", "name"),
    [
        (FRAME, 0, "b"),
        (FRAME.T, 1, "b"),
        (pl.from_dict(FRAME.to_dict("list")), 0, "b"),
        (FRAME["b"], 0, "b"),
        (FRAME["b"].tolist(), 0, "the value"),
        (FRAME.to_numpy(np.float32), 0, "column 1"),
        (sparse.csr_array(FRAME), 0, "column 1"),
        (np.asfortranarray(FRAME.assign(d=1.5).to_numpy().reshape(-1, 2, 2)), 0, "column (0, 1)"),
    ],
)
def test_a_fit_names_the_column_the_values_the_rows_and_both_means(X, axis, name):
    fit = fit_mean(X, axis=axis)
    title, step, detail, *_ = repr(fit).splitlines()
    assert title == "MeanFit: removed 10 of 300 rows (3.3% of the weight)"
    assert step.startswith("  10 rows ") and step.endswith(": rows 100 to 109")
    assert detail == f"    {name} {SENTENCE}"
    assert_allclose(line_of(fit, name), [FRAME["b"][~BAD].mean(), FRAME["b"].mean()], 1e-5)


def test_of_many_columns_those_that_moved_most_in_their_own_spread_are_shown():
    X = RNG.normal(size=(300, 400))
    X[:, 5] *= 1e9
    X[:, 6], X[:10, 6] = 0, 1e-8
    X[:10, 77], X[:10, 399] = -9999, 999
    lines = repr(fit_mean(X)).split("\n\n")[1].splitlines()
    assert [line.split()[1] for line in lines[1:3]] == ["77", "399"] and len(lines) < 15


def test_rows_that_are_wild_throughout_are_not_told_column_by_column():
    X = RNG.normal(size=(300, 40))
    X[:5] += 1000
    assert "40 of the 40 columns are out of range" in repr(fit_mean(X))


def test_cells_are_told_with_their_values():
    fit = fit_mean(FRAME.assign(c=FRAME["c"].mask(FRAME.index < 3)), cells=True)
    assert "b is -98765 in 10 rows\n    c has no value in 3 rows" in repr(fit)
    assert "in b (10), c (3)" in repr(copy.copy(fit))


def grouped_fits():
    named = FRAME.assign(site=SITES)
    polars = pl.from_dict(named.to_dict("list"))
    return {
        "array": lambda: fit_mean(FRAME.to_numpy(), by=SITES),
        "name": lambda: fit_mean(named, by="site"),
        "key columns": lambda: fit_mean(named.groupby("site", as_index=False)),
        "series": lambda: fit_mean(named.groupby("site")["b"]),
        "series and keys": lambda: fit_mean(named.groupby("site", as_index=False)["b"]),
        "polars": lambda: fit_mean(polars.group_by("site")),
        "vectors": lambda: fit_mean(polars.select("site", v=pl.concat_list(*"abc")), by="site"),
        "sparse": lambda: fit_mean(sparse.csr_array(FRAME), by=SITES),
    }


@pytest.mark.parametrize("kind", grouped_fits())
def test_groups_have_their_rows_losses_and_plain_means(kind):
    fit = grouped_fits()[kind]()
    assert "in group 'north', 10 rows" in repr(fit)
    columns = ["b"] if "series" in kind else list(FRAME)
    plain, kept = FRAME[columns].groupby(SITES).mean(), FRAME[columns][~BAD].groupby(SITES[~BAD])
    table = pd.DataFrame(fit.table()).set_index("group")
    for site, lost in ("north", 10), ("south", 0), ("east", 0):
        means = np.c_[kept.mean().loc[site], plain.loc[site]]
        assert_allclose(line_of(fit, site), [100, lost, *means.ravel()], 1e-5)
        assert_allclose(line_of(copy.copy(fit), site), [100, lost, *means[:, 0]], 1e-5)
        own = table.loc[[site]]
        assert_allclose(own[["mean", "plain_mean"]], means)
        assert_array_equal(own[["rows", "removed"]], [[100, lost]] * len(columns))


@pytest.mark.filterwarnings("ignore:the mean is NaN")
def test_of_many_groups_the_damaged_ones_are_shown():
    X, by = FRAME.to_numpy().copy(), np.arange(300.0) // 10
    X[100:108], X[280:], by[:2] = CLEAN[:8], np.nan, np.nan
    text = repr(fit_mean(X, by=by))
    assert "no mean for 2 groups: '28.0', '29.0'" in text and "in no group: 2 rows" in text
    assert "\n  10.0 " in text and "\n  29.0 " in text and "the 12 of 30 groups" in text


@pytest.mark.parametrize("kind", ["dense", "sparse", "dask"])
def test_the_plain_mean_counts_finite_cells_by_their_weight(kind):
    X, weights = FRAME.to_numpy() * (RNG.random((300, 3)) < 0.8), RNG.integers(0, 4, 300)
    X[[5, 150], [0, 2]] = np.nan, np.inf
    given = sparse.csr_array(X) if kind == "sparse" else X
    if kind == "dask":
        given = pytest.importorskip("dask.array").from_array(X, (70, 2))
    table = fit_mean(given, sample_weight=weights).table()
    assert_allclose(table["plain_mean"], np.ma.average(np.ma.fix_invalid(X), 0, weights))


def test_printing_starts_no_work_on_a_cluster():
    fit = fit_mean(pytest.importorskip("dask.array").from_array(FRAME.to_numpy(), (100, 3)))
    with pytest.importorskip("dask").config.set(scheduler=lambda *_, **__: pytest.fail("ran")):
        assert "mostly in column 1" in repr(fit)


def test_a_stored_fit_prints_no_value_of_a_row():
    fit = fit_mean(FRAME)
    before = pickle.dumps(fit)
    assert "98765" in repr(fit) and pickle.dumps(fit) == before
    assert np.float64(-98765).tobytes() not in before
    stored = pickle.loads(before)
    assert "mostly in b" in repr(stored) and "98765" not in repr(stored)
    assert_allclose(stored.table(FRAME[["c", "a", "b"]])["plain_mean"], FRAME.mean())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("release", ["2651630", "40a7dba"])
def test_an_old_fit_prints(release):
    X, stored, _ = pickle.loads((Path(__file__).parent / f"released/{release}.pickle").read_bytes())
    for fit in (value for value in stored.values() if hasattr(value, "doubts")):
        verdict = f"removed {fit.outliers.sum()} of {len(X)} rows"
        assert verdict in repr(fit) and verdict in fit._repr_html_()
    assert_allclose(stored["fit"].table(X)["plain_mean"], X.mean(axis=0))


@pytest.mark.parametrize("rows", [BAD, ~BAD], ids=["removed", "kept"])
def test_a_table_that_was_written_to_is_not_reported_as_the_fitted_one(rows):
    frame = FRAME.copy()
    fit = fit_mean(frame)
    frame["note"] = np.where(fit.outliers, "bad", "good")
    assert SENTENCE in repr(fit)
    frame.loc[rows, "b"] = 0
    assert "X has changed" in repr(fit) and "plain mean\n" not in repr(fit)
    with pytest.raises(ValueError, match="has changed"):
        fit.table()


def test_a_lone_number_and_odd_names_print():
    assert line_of(fit_mean(3.0, axis=None), "the value") == [3, 3]
    assert f"column nan {SENTENCE}" in repr(fit_mean(FRAME.set_axis([0, np.nan, 2], axis=1)))


def test_row_numbers_are_not_taken_for_an_index():
    assert "iloc" in repr(fit_mean(FRAME[1:])) and "iloc" not in repr(fit_mean(FRAME))


@pytest.mark.parametrize("by", [None, np.char.add("<i>&", SITES)])
def test_names_stay_text(by):
    name = "<script>alert('$x$')</script>\x1b\n"
    fit = fit_mean(FRAME.rename(columns={"b": name}), by=by)
    page = ElementTree.fromstring(fit._repr_html_().replace("<br>", "").replace("&emsp;", ""))
    assert not {"script", "i"} & {element.tag for element in page.iter()}
    shown = repr(name)[1:-1]
    assert shown in [cell.text for cell in page.iter("th")] and "mathjax_ignore" in page.get(
        "class"
    )
    assert f"{shown} {SENTENCE[:9]}" in "".join(page.find("ul").itertext())
    assert shown in repr(fit) and "\x1b" not in repr(fit)
    assert len(page.findall("table/tbody/tr")) == 3
